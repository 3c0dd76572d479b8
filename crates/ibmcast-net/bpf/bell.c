// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Rings the daemon when the IPoIB driver is handed a new list of groups to receive. It needs the
 * ring buffer of Linux 5.8.
 */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 65536);	/* one page, on every architecture */
} bell SEC(".maps");

SEC("kprobe") int ibmcast_bell(void *registers)
{
	__u64 nothing = 0;

	if (!bpf_ringbuf_query(&bell, BPF_RB_AVAIL_DATA))
		bpf_ringbuf_output(&bell, &nothing, sizeof(nothing), BPF_RB_FORCE_WAKEUP);
	return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";

// SPDX-License-Identifier: MIT OR Apache-2.0
/* The gate as an ordinary function. helpers.rs stands in for the kernel and for libbpf's header. */
#include <linux/bpf.h>
#include <stdbool.h>

#define __BPF_HELPERS__
#define SEC(name)
#define __uint(name, value)	char (*name)[value]
#undef __always_inline
#define __always_inline		inline

#define IS_ARRAY(map)		(sizeof(*(map)->type) == BPF_MAP_TYPE_ARRAY)
#define ENTRY(map, key)		key, sizeof(*(map)->key_size), sizeof(*(map)->value_size)
#define bpf_map_lookup_elem(map, key)		gate_lookup(#map, ENTRY(map, key), IS_ARRAY(map))
#define bpf_map_update_elem(map, key, value, _)	gate_create(#map, ENTRY(map, key), value)
#define bpf_skb_cgroup_id(skb)			0
#define bpf_tail_call(skb, map, index)		(void)0

void *gate_lookup(const char *map, const void *key, __u32 key_size, __u32 value_size, bool array);
void gate_create(const char *map, const void *key, __u32 key_size, __u32 value_size, const void *value);
__u64 bpf_ktime_get_ns(void);
__u64 bpf_get_socket_cookie(void *skb);
__u32 bpf_get_socket_uid(void *skb);
long bpf_skb_load_bytes(void *skb, __u32 offset, void *to, __u32 length);
long bpf_skb_store_bytes(void *skb, __u32 offset, const void *from, __u32 length, __u64 flags);
long bpf_redirect(__u32 ifindex, __u64 flags);
long bpf_clone_redirect(void *skb, __u32 ifindex, __u64 flags);

/* The C library has a function of this name. */
#define daemon gate_daemon
#include "gate.c"

int gate_run(__u32 ifindex, __u32 length, __u32 *tc_index)
{
	struct __sk_buff skb = { .ifindex = ifindex, .len = length, .tc_index = *tc_index };
	int verdict = ibmcast_gate(&skb);

	*tc_index = skb.tc_index;
	return verdict;
}

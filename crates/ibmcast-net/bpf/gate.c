// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * The gate: a tc egress program that passes, drops or diverts IP multicast ahead of the IPoIB
 * driver. It needs nothing that Linux 4.18 lacks.
 */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/pkt_cls.h>
#include <stdbool.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "gate.h"

#define MS		1000000LL
/* An open flow goes back to its rule, and notes the time, only this often. */
#define LEASE		(250 * MS)
/* A daemon that leaves a diverted packet unread for this long is hung. */
#define STALL		(1000 * MS)
/* An allowed sender that is this many packets ahead of the replay may overtake it. */
#define MAX_BACKLOG	6144
/* Pages of packets that one user may put into the tap before the daemon has emptied it. */
#define USER_BUDGET	8192
/* A flow of this many packets is a burst, and not part of a spray. */
#define BURST		256

#define PASS		TC_ACT_UNSPEC	/* on to the next filter */
/* To no device. TC_ACT_SHOT would make sendto fail, and tcx takes TC_ACT_STOLEN for a pass. */
#define DROP		bpf_redirect(0, 0)

#define ONCE(x)		(*(volatile typeof(x) *)&(x))

struct link_header {
	__be32 qpn;
	__u8 mgid[12];
	__be32 group_bits;
	__be16 ethertype;
	__u16 reserved;
};
_Static_assert(sizeof(struct link_header) == sizeof(struct note), "a note replaces the header");

struct budget {
	__u32 drains_seen;
	__u32 spent;
};

#define MAP(name, kind, key_type, value_type, entries, flags)	\
	struct {						\
		__uint(type, BPF_MAP_TYPE_##kind);		\
		__uint(key_size, sizeof(key_type));		\
		__uint(value_size, sizeof(value_type));		\
		__uint(max_entries, entries);			\
		__uint(map_flags, flags);			\
	} name SEC(".maps")

MAP(flows, HASH, struct flow_key, struct flow, MAX_FLOWS, BPF_F_NO_PREALLOC);
MAP(rules, HASH, struct flow_key, struct rule, MAX_FLOWS, BPF_F_NO_PREALLOC);
MAP(vouched, HASH, struct group_key, __u32, MAX_FLOWS / 2, BPF_F_NO_PREALLOC);
MAP(modes, HASH, __u32, __u32, 4096, BPF_F_NO_PREALLOC);
MAP(own_sockets, HASH, __u64, __u32, 64, 0);
MAP(daemon, ARRAY, __u32, struct daemon, 1, 0);
MAP(watchdog, ARRAY, __u32, struct watchdog, 1, 0);
MAP(budgets, LRU_HASH, __u32, struct budget, 4096, 0);
/* The kernel empties this when the daemon's descriptors close, which takes the gate away. */
MAP(alive, PROG_ARRAY, __u32, __u32, 1, 0);

struct packet {
	struct link_header link;
	__u32 ip[5];		/* an IPv4 header, or the first half of an IPv6 one */
	struct flow_key key;
	bool is_report;		/* IGMP or MLD: the receivers may have changed */
	__u32 uid;
	__u32 frames;		/* that the tap will cut it into */
};

static __always_inline bool read_ipv4(struct packet *p)
{
	__u32 address = p->ip[4];

	if (!IN_MULTICAST(bpf_ntohl(address)) ||
	    p->link.group_bits != (address & bpf_htonl(0x0fffffff)))
		return false;
	p->key.address[3] = address;
	p->key.control = p->is_report = ((__u8 *)p->ip)[9] == IPPROTO_IGMP;
	return true;
}

static __always_inline bool read_ipv6(struct __sk_buff *skb, struct packet *p)
{
	__u32 offset = sizeof(p->link) + 40;
	__u8 next = ((__u8 *)p->ip)[6], after[2];

	if (bpf_skb_load_bytes(skb, offset - 16, p->key.address, 16) ||
	    *(__u8 *)p->key.address != 0xff || p->link.group_bits != p->key.address[3])
		return false;
	if (next == IPPROTO_HOPOPTS && !bpf_skb_load_bytes(skb, offset, after, sizeof(after))) {
		next = after[0];
		offset += (after[1] + 1) * 8;
	}
	if (next == IPPROTO_ICMPV6 && !bpf_skb_load_bytes(skb, offset, after, sizeof(after))) {
		p->is_report = after[0] == 131 || after[0] == 132 || after[0] == 143;
		p->key.control = p->is_report || (after[0] >= 130 && after[0] <= 137);
	}
	return true;
}

/* False unless it is IP multicast behind the link header that we know. */
static __always_inline bool read_packet(struct __sk_buff *skb, struct packet *p)
{
	if (bpf_skb_load_bytes(skb, 0, p, sizeof(p->link) + sizeof(p->ip)))
		return false;
	p->key.ifindex = skb->ifindex;
	if (p->link.ethertype == bpf_htons(ETH_P_IP))
		return read_ipv4(p);
	return p->link.ethertype == bpf_htons(ETH_P_IPV6) && read_ipv6(skb, p);
}

static __always_inline long write_note(struct __sk_buff *skb, struct packet *p, __u8 kind,
				       __u32 sequence)
{
	struct note note = {
		.ifindex = p->key.ifindex, .uid = p->uid, .sequence = sequence,
		.ethertype = bpf_htons(NOTE_ETHERTYPE), .kind = kind, .control = p->key.control,
		.mark = skb->mark, .priority = skb->priority,
	};

	return bpf_skb_store_bytes(skb, 0, &note, sizeof(note), 0);
}

/* Sends the daemon a copy. False if the packet is spoilt, for want of memory. */
static __always_inline bool tell(struct __sk_buff *skb, struct packet *p, struct daemon *d, __u8 kind)
{
	if (write_note(skb, p, kind, 0))
		return true;
	bpf_clone_redirect(skb, d->tap, 0);
	return !bpf_skb_store_bytes(skb, 0, &p->link, sizeof(p->link), 0);
}

/* One user's flood must not fill the tap for everybody. */
static __always_inline bool spend_budget(struct __sk_buff *skb, struct packet *p, struct daemon *d)
{
	__u32 drains = ONCE(d->drains);
	struct budget *budget = bpf_map_lookup_elem(&budgets, &p->uid);

	if (!budget) {
		struct budget fresh = { .drains_seen = drains };

		bpf_map_update_elem(&budgets, &p->uid, &fresh, BPF_NOEXIST);
		if (!(budget = bpf_map_lookup_elem(&budgets, &p->uid)))
			return true;
	}
	if (budget->drains_seen != drains) {
		budget->drains_seen = drains;
		budget->spent = 0;
	}
	if (budget->spent >= USER_BUDGET)
		return false;
	__sync_fetch_and_add(&budget->spent, p->frames + skb->len / 4096);
	return true;
}

/* Whether the policy is sure to allow a flow that the daemon has yet to decide about. */
static __always_inline bool is_vouched_for(struct packet *p, struct flow *flow)
{
	struct group_key key = { .ifindex = p->key.ifindex };

	if (flow && flow->diverted >= BURST && !p->key.control && bpf_map_lookup_elem(&vouched, &key))
		return true;
	__builtin_memcpy(key.mgid, p->link.mgid, sizeof(p->link.mgid));
	__builtin_memcpy(key.mgid + sizeof(p->link.mgid), &p->link.group_bits, sizeof(p->link.group_bits));
	return bpf_map_lookup_elem(&vouched, &key);
}

static __always_inline struct flow *start_flow(struct packet *p)
{
	struct flow fresh = {};

	bpf_map_update_elem(&flows, &p->key, &fresh, BPF_NOEXIST);
	return bpf_map_lookup_elem(&flows, &p->key);
}

static __always_inline int pass_from_now_on(struct flow *flow, __s64 now)
{
	flow->last_packet = now;
	flow->passing = 1;
	return PASS;
}

static __always_inline int observe(struct __sk_buff *skb, struct packet *p, struct daemon *d,
				   struct flow *flow, bool idle, __s64 now)
{
	if (idle && !spend_budget(skb, p, d))
		return PASS;
	if (!flow && !(flow = start_flow(p)))
		return PASS;
	pass_from_now_on(flow, now);
	if (!idle)
		return PASS;
	flow->cgroup = bpf_skb_cgroup_id(skb);
	return tell(skb, p, d, NOTE_OBSERVED) ? PASS : TC_ACT_SHOT;
}

static __always_inline int divert(struct __sk_buff *skb, struct packet *p, struct daemon *d,
				  struct watchdog *w, struct flow *flow, bool idle, __s64 now)
{
	__u32 sequence = 0, reads = ONCE(d->reads);

	if (flow || (flow = start_flow(p))) {
		if (idle)
			flow->cgroup = bpf_skb_cgroup_id(skb);
		flow->passing = 0;
		flow->last_packet = now;
		__sync_fetch_and_add(&flow->diverted, 1);
		sequence = ONCE(flow->diverted);
	}
	if (write_note(skb, p, idle ? NOTE_FIRST : NOTE_DIVERTED, sequence))
		return PASS;
	if (w->reads_seen != reads) {
		ONCE(w->unread_since) = now;
		ONCE(w->reads_seen) = reads;
	}
	return bpf_redirect(d->tap, 0);
}

static __always_inline int enforce(struct __sk_buff *skb, struct packet *p, struct daemon *d,
				   struct flow *flow, bool idle, __s64 now)
{
	__u32 zero = 0;
	struct watchdog *w = bpf_map_lookup_elem(&watchdog, &zero);
	struct rule *rule = bpf_map_lookup_elem(&rules, &p->key);
	bool open = rule && rule->state == RULE_OPEN && !idle;

	if (!w)
		return PASS;
	if (open && flow) {
		/* With nothing outstanding, this packet overtakes none. */
		__s32 backlog = flow->diverted - rule->replayed;

		if (flow->passing || backlog <= 0 || backlog > MAX_BACKLOG)
			return pass_from_now_on(flow, now);
	}
	if (ONCE(w->reads_seen) == ONCE(d->reads) && now - (__s64)ONCE(w->unread_since) > STALL) {
		/* The unread packet may have been lost, so a live daemon gets another to read. */
		if (now - (__s64)w->last_nudge < STALL)
			return PASS;
		w->last_nudge = now;
		return tell(skb, p, d, NOTE_NUDGE) ? PASS : TC_ACT_SHOT;
	}
	if (rule && rule->state == RULE_CLOSED && now < (__s64)rule->closed_until) {
		if (flow) {
			flow->passing = 0;
			flow->last_packet = now;
			__sync_fetch_and_add(&flow->dropped, 1);
		}
		return DROP;
	}
	if (spend_budget(skb, p, d))
		return divert(skb, p, d, w, flow, idle, now);
	if (rule ? rule->state == RULE_OPEN : is_vouched_for(p, flow))
		return flow ? pass_from_now_on(flow, now) : PASS;
	__sync_fetch_and_add(&w->flood_drops, 1);
	return DROP;
}

static __always_inline int gate(struct __sk_buff *skb, __u32 frames)
{
	struct packet p = { .frames = frames };
	__u32 zero = 0, *mode, *own;
	struct daemon *d;
	struct flow *flow;
	__s64 now;
	bool idle;
	__u64 cookie;

	if (!read_packet(skb, &p))
		return PASS;
	now = bpf_ktime_get_ns();
	flow = bpf_map_lookup_elem(&flows, &p.key);
	if (flow && flow->passing && now - (__s64)flow->last_packet < LEASE && !p.is_report)
		return PASS;

	/* A replay is known by its socket, since CAP_NET_RAW can forge a mark. */
	cookie = bpf_get_socket_cookie(skb);
	own = bpf_map_lookup_elem(&own_sockets, &cookie);
	if (own) {
		if (*own == SOCKET_REPLAY)
			return PASS;
		*own = SOCKET_TEST_SEEN;
		return DROP;
	}

	d = bpf_map_lookup_elem(&daemon, &zero);
	mode = bpf_map_lookup_elem(&modes, &p.key.ifindex);
	if (!d || !mode)
		return PASS;
	idle = !flow || now - (__s64)flow->last_packet >= (__s64)d->idle;
	p.uid = cookie && !p.key.control ? bpf_get_socket_uid(skb) : KERNEL_UID;
	if (p.is_report && spend_budget(skb, &p, d) && !tell(skb, &p, d, NOTE_REPORT))
		return TC_ACT_SHOT;
	if (*mode == MODE_OBSERVING)
		return observe(skb, &p, d, flow, idle, now);
	return enforce(skb, &p, d, flow, idle, now);
}

SEC("classifier") int ibmcast_gate(struct __sk_buff *skb)
{
	return gate(skb, skb->gso_segs ?: 1);
}

/* Before Linux 5.1 the verifier does not know gso_segs. */
SEC("classifier") int ibmcast_gate_4(struct __sk_buff *skb)
{
	return gate(skb, 1);
}

/* What is attached to the interface. It outlives a killed daemon, and then passes everything. */
SEC("classifier") int ibmcast(struct __sk_buff *skb)
{
	struct link_header *link = (void *)(long)skb->data;

	if ((void *)(link + 1) <= (void *)(long)skb->data_end && link->mgid[0] == 0xff)
		bpf_tail_call(skb, &alive, 0);
	return PASS;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";

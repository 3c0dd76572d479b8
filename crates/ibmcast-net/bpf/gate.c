// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * The gate: a tc egress program that passes, drops or diverts IP multicast ahead of the IPoIB
 * driver. It keeps to the instructions and helpers of Linux 4.18. Old verifiers lose track of a
 * pointer whose test is stored in a flag, so map values are copied out before they are combined.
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
#include "packet.h"

#define MS		1000000LL
/* A passing flow goes back to its rule, and notes the time, only this often. */
#define LEASE		(250 * MS)
/* A daemon that leaves a diverted packet unread for this long is hung. */
#define STALL		(1000 * MS)
/* A spray itself keeps the daemon from reading, so its user waits this long. */
#define SPRAY_STALL	(10000 * MS)
/* Another socket counts as a flow's sender once the last one has not been seen for this long. */
#define SUCCESSION	(2000 * MS)
/* The driver queues 64 packets while it joins. The rest is for a replay and for flows that share it. */
#define AHEAD		48
/* In tc_index, whose low bits gred reads: tells a packet that comes back from the driver's queue. */
#define WENT_AHEAD	0x8000
/* The driver has emptied its queue this long after the last packet that it took out. */
#define DRAIN		(20 * MS)
/* A receiver gives up on an IPv4 datagram when so many other fragments come between two of its own. */
#define INTERRUPTION	64
#define NO_MEMBER	-1

#define PASS		TC_ACT_UNSPEC	/* on to the next filter */
/* To no device. TC_ACT_SHOT would make sendto fail, and tcx takes TC_ACT_STOLEN for a pass. */
#define DROP		bpf_redirect(0, 0)

#define ONCE(x)		(*(volatile typeof(x) *)&(x))

enum { QUIET, JOINING, DIVERTING, PASSING };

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
MAP(members, HASH, struct group_key, __u32, MAX_FLOWS, BPF_F_NO_PREALLOC);
/* By the key of the first of them. */
MAP(bypasses, HASH, struct group_key, struct bypass, MAX_FLOWS, BPF_F_NO_PREALLOC);
MAP(interfaces, HASH, __u32, struct interface, 4096, BPF_F_NO_PREALLOC);
MAP(own_sockets, HASH, __u64, __u32, 64, 0);
MAP(daemon, ARRAY, __u32, struct daemon, 1, 0);
MAP(totals, ARRAY, __u32, struct totals, 1, 0);
/* By user. */
MAP(unread, LRU_HASH, __u32, struct unread, 4096, 0);
MAP(kept, HASH, __u32, __u32, 4096, BPF_F_NO_PREALLOC);
MAP(sprayers, HASH, __u32, __u32, 4096, BPF_F_NO_PREALLOC);
/* The kernel empties this when the daemon's descriptors close, which takes the gate away. */
MAP(alive, PROG_ARRAY, __u32, __u32, 1, 0);

/* What one packet is judged by. */
struct situation {
	struct packet p;
	struct interface interface;
	struct rule rule;
	struct daemon *daemon;
	struct totals *totals;
	struct unread *user;
	__s64 now;
	__s64 join_time;	/* or NO_MEMBER */
	__u32 weight;
	__u32 own;		/* the weight of the user's packets in the tap and the daemon */
	__u32 contested;	/* that, and everybody's */
};

static __always_inline void catch_up(struct unread *unread, __u32 drains)
{
	if (unread->drains_seen != drains)
		*unread = (struct unread) { .drains_seen = drains };
}

/* False for want of memory. */
static __always_inline bool weigh(struct situation *s)
{
	__u32 drains = ONCE(s->daemon->drains), *held = bpf_map_lookup_elem(&kept, &s->p.uid);

	s->own = held ? *held : 0;
	if (!(s->user = bpf_map_lookup_elem(&unread, &s->p.uid))) {
		struct unread fresh = {};

		bpf_map_update_elem(&unread, &s->p.uid, &fresh, BPF_NOEXIST);
		if (!(s->user = bpf_map_lookup_elem(&unread, &s->p.uid)))
			return false;
	}
	catch_up(s->user, drains);
	catch_up(&s->totals->unread, drains);
	s->own += s->user->weight;
	s->contested = s->own + s->totals->unread.weight + s->daemon->kept;
	return true;
}

static __always_inline bool has_room(struct situation *s)
{
	return s->contested < ROOM;
}

static __always_inline void charge(struct situation *s)
{
	__sync_fetch_and_add(&s->user->weight, s->weight);
	__sync_fetch_and_add(&s->totals->unread.weight, s->weight);
}

/* Sends the daemon a copy, if there is room. False if the packet is spoilt, for want of memory. */
static __always_inline bool tell(struct __sk_buff *skb, struct situation *s, __u8 kind)
{
	if ((kind != NOTE_NUDGE && !has_room(s)) || write_note(skb, &s->p, kind, 0))
		return true;
	charge(s);
	bpf_clone_redirect(skb, s->daemon->tap, 0);
	return !bpf_skb_store_bytes(skb, 0, &s->p.link, sizeof(s->p.link), 0);
}

/* How long the driver may need to join, if the daemon has named the group. */
static __always_inline __s64 join_time(struct packet *p)
{
	struct group_key key = { .ifindex = p->key.ifindex };
	__u32 last = bpf_ntohl(p->link.group_bits) & 0xff, *join_ms;
	struct bypass *bypass;

	__builtin_memcpy(key.mgid, p->link.mgid, sizeof(p->link.mgid));
	__builtin_memcpy(key.mgid + sizeof(p->link.mgid), &p->link.group_bits, 4);
	if ((join_ms = bpf_map_lookup_elem(&members, &key)))
		return *join_ms * MS;
	key.mgid[15] = 0;
	if (!(bypass = bpf_map_lookup_elem(&bypasses, &key)))
		return NO_MEMBER;
	return (bypass->groups[last / 8] >> last % 8) & 1 ? bypass->join_ms * MS : NO_MEMBER;
}

static __always_inline void read_decisions(struct situation *s)
{
	struct rule *rule = bpf_map_lookup_elem(&rules, &s->p.key);

	if (rule)
		s->rule = *rule;
	s->join_time = join_time(&s->p);
}

static __always_inline bool needs_credit(struct situation *s)
{
	return s->rule.state != RULE_OPEN && s->join_time == NO_MEMBER;
}

/* Whether the policy is sure to let the flow go. A spray has more new flows than any credit. */
static __always_inline bool is_allowed(struct situation *s)
{
	return !needs_credit(s) || (__s64)s->totals->unread.new_flows <= s->interface.credit;
}

/* For how long the daemon has read nothing while there is something to read. */
static __always_inline __s64 stalled_for(struct situation *s)
{
	return ONCE(s->totals->reads_seen) == ONCE(s->daemon->reads) ?
		s->now - (__s64)ONCE(s->totals->unread_since) : 0;
}

static __always_inline bool is_hung(struct situation *s)
{
	__s64 time = stalled_for(s);

	return time > STALL && (time > SPRAY_STALL || !bpf_map_lookup_elem(&sprayers, &s->p.uid));
}

/* The one rule by which order gives way: then the sender has the kernel's back-pressure again. */
static __always_inline bool overflows(struct situation *s, struct flow *flow)
{
	__s64 delay = s->interface.delay, age = s->now - (__s64)flow->since;

	/* A backlog that is still large after a while will be slow to replay too. */
	if (s->own >= s->interface.keep / 4 && age >= (__s64)(s->interface.delay / 4))
		return true;
	return s->own >= s->interface.keep || s->contested >= ROOM / 4 * 3 ||
	       age >= delay || stalled_for(s) >= delay;
}

/* The daemon hears of a flow that passes until it has decided about it. */
static __always_inline int pass(struct __sk_buff *skb, struct situation *s)
{
	return s->rule.state == RULE_OPEN || tell(skb, s, NOTE_PASSED) ? PASS : TC_ACT_SHOT;
}

static __always_inline int drop_flood(struct situation *s)
{
	__sync_fetch_and_add(&s->totals->flood_drops, 1);
	return DROP;
}

static __always_inline int divert(struct __sk_buff *skb, struct situation *s, struct flow *flow)
{
	__u8 kind = flow->state == DIVERTING ? NOTE_DIVERTED : NOTE_FIRST;
	__u32 reads = ONCE(s->daemon->reads);

	if (!has_room(s))
		return drop_flood(s);
	flow->state = DIVERTING;
	__sync_fetch_and_add(&flow->diverted, 1);
	if (write_note(skb, &s->p, kind, ONCE(flow->diverted)))
		return PASS;
	charge(s);
	if (s->totals->reads_seen != reads) {
		ONCE(s->totals->unread_since) = s->now;
		ONCE(s->totals->reads_seen) = reads;
	}
	return bpf_redirect(s->daemon->tap, 0);
}

/* Whether a packet that passes now overtakes none, and finds the driver joined. */
static __always_inline bool is_clear(struct situation *s, struct flow *flow)
{
	switch (flow->state) {
	case JOINING:
		return s->now - (__s64)flow->since >= s->join_time ||
		       (flow->returned && flow->returned == flow->queued);
	case DIVERTING:
		return s->rule.state == RULE_OPEN && (__s32)(flow->diverted - s->rule.replayed) <= 0;
	default:
		return flow->state == PASSING;
	}
}

static __always_inline int enforce(struct __sk_buff *skb, struct situation *s, struct flow *flow)
{
	if (s->rule.state == RULE_CLOSED && s->now < (__s64)s->rule.closed_until) {
		flow->state = QUIET;
		__sync_fetch_and_add(&flow->dropped, 1);
		return DROP;
	}
	if (flow->state == QUIET || flow->since < s->rule.closed_until ||
	    (flow->state != DIVERTING && !is_allowed(s))) {
		flow->state = s->join_time == NO_MEMBER ? QUIET : JOINING;
		flow->since = s->now;
		flow->queued = flow->returned = 0;
		if (needs_credit(s))
			__sync_fetch_and_add(&s->totals->unread.new_flows, 1);
	}
	flow->overtaking = flow->diverted != s->rule.replayed;
	/* A datagram is diverted whole or not at all. */
	if (flow->state == DIVERTING && (s->p.fragment & FRAGMENT_OFFSET) && has_room(s))
		return divert(skb, s, flow);
	if (is_clear(s, flow) || (overflows(s, flow) && is_allowed(s))) {
		flow->state = PASSING;
		return pass(skb, s);
	}
	if (flow->state == JOINING && !flow->returned && flow->queued < AHEAD) {
		skb->tc_index |= WENT_AHEAD;
		return flow->queued++ ? PASS : pass(skb, s);
	}
	if (!is_hung(s))
		return divert(skb, s, flow);
	/* The unread packet may have been lost, so a live daemon gets another to read. */
	if (s->now - (__s64)s->totals->last_nudge < STALL)
		return PASS;
	s->totals->last_nudge = s->now;
	return tell(skb, s, NOTE_NUDGE) ? PASS : TC_ACT_SHOT;
}

static __always_inline int observe(struct __sk_buff *skb, struct situation *s, struct flow *flow)
{
	if (flow->state == PASSING || !has_room(s))
		return PASS;
	flow->state = PASSING;
	flow->since = s->now;
	return tell(skb, s, NOTE_PASSED) ? PASS : TC_ACT_SHOT;
}

/* True if the flow's sender has just changed. */
static __always_inline bool note_sender(struct __sk_buff *skb, struct flow *flow, __u64 cookie, __s64 now)
{
	bool known = flow->sender_seen;

	if (known && flow->cookie == cookie) {
		flow->sender_seen = now;
		return false;
	}
	if (now - (__s64)flow->sender_seen < SUCCESSION)
		return false;
	flow->cookie = cookie;
	flow->cgroup = bpf_skb_cgroup_id(skb);
	flow->sender_seen = now;
	return known;
}

/*
 * After this long without a packet the driver may have to join again. If it has left, a dense flow has
 * made it do so; a slow one may have too, and only in a member's group does it pass all the same.
 */
static __always_inline __s64 pause_that_ends(struct situation *s, struct flow *flow)
{
	bool has_left = flow->last_packet < s->rule.driver_left;

	return has_left && s->join_time != NO_MEMBER ? LEASE + DRAIN : s->daemon->idle;
}

static __always_inline int judge(struct __sk_buff *skb, struct situation *s, struct flow *flow, __u64 cookie)
{
	if (s->p.is_report && !tell(skb, s, NOTE_REPORT))
		return TC_ACT_SHOT;
	if (!flow) {
		struct flow fresh = {};

		/* A spray that has filled the tap must not fill this map too. */
		if (has_room(s))
			bpf_map_update_elem(&flows, &s->p.key, &fresh, BPF_NOEXIST);
		if (!(flow = bpf_map_lookup_elem(&flows, &s->p.key))) {
			if (needs_credit(s))
				__sync_fetch_and_add(&s->totals->unread.new_flows, 1);
			return s->interface.mode == MODE_OBSERVING || is_allowed(s) || is_hung(s) ?
				PASS : drop_flood(s);
		}
	}
	if ((skb->tc_index & WENT_AHEAD) && flow->returned < flow->queued) {
		flow->returned++;
		flow->returned_at = s->now;
		return PASS;
	}
	if (s->now - (__s64)flow->last_packet >= pause_that_ends(s, flow))
		flow->state = QUIET;
	flow->last_packet = s->now;
	if (note_sender(skb, flow, cookie, s->now) && !s->p.key.control && !tell(skb, s, NOTE_SENDER))
		return TC_ACT_SHOT;
	return s->interface.mode == MODE_OBSERVING ? observe(skb, s, flow) : enforce(skb, s, flow);
}

/*
 * A replay is refused while it would overtake what the driver is taking out of its queue. So is the
 * rest of a datagram that receivers have given up on, once.
 */
static __always_inline int replay(struct __sk_buff *skb, struct packet *p, struct flow *flow,
				  struct totals *totals, __s64 now)
{
	bool too_late = (p->fragment & FRAGMENT_OFFSET) && !flow->interrupted &&
			totals->fragments - flow->fragments > INTERRUPTION;

	if (flow->returned < flow->queued && !(skb->tc_index & WENT_AHEAD)) {
		if (now - (__s64)flow->returned_at < DRAIN)
			return TC_ACT_SHOT;
		/* It may go through that queue too, and must not be refused when it comes back. */
		skb->tc_index |= WENT_AHEAD;
	}
	flow->interrupted = too_late;
	flow->fragments = totals->fragments;
	return too_late ? TC_ACT_SHOT : PASS;
}

static __always_inline int decide(struct __sk_buff *skb, struct packet *p)
{
	struct flow *flow = bpf_map_lookup_elem(&flows, &p->key);
	__s64 now = bpf_ktime_get_ns();
	struct interface *interface;
	struct totals *all;
	__u32 zero = 0, *own;
	__u64 cookie;

	if (flow && flow->state == PASSING && now - (__s64)flow->last_packet < LEASE && !p->is_report &&
	    !(p->fragment && flow->overtaking))
		return PASS;
	if (!(all = bpf_map_lookup_elem(&totals, &zero)))
		return PASS;

	/* A replay is known by its socket, since CAP_NET_RAW can forge a mark. */
	cookie = bpf_get_socket_cookie(skb);
	own = bpf_map_lookup_elem(&own_sockets, &cookie);
	if (own) {
		if (*own == SOCKET_REPLAY)
			return flow ? replay(skb, p, flow, all, now) : PASS;
		*own = SOCKET_TEST_SEEN;
		return DROP;
	}

	interface = bpf_map_lookup_elem(&interfaces, &p->key.ifindex);
	if (!interface)
		return PASS;
	p->uid = cookie && !p->key.control ? bpf_get_socket_uid(skb) : KERNEL_UID;

	struct situation s = {
		.p = *p, .interface = *interface, .totals = all, .now = now,
		.weight = (skb->gso_segs ?: 1) + (skb->len - sizeof(p->link)) / WEIGHT_BYTES,
	};

	if (!(s.daemon = bpf_map_lookup_elem(&daemon, &zero)) || !weigh(&s))
		return PASS;
	read_decisions(&s);
	return judge(skb, &s, flow, cookie);
}

SEC("classifier") int ibmcast_gate(struct __sk_buff *skb)
{
	struct packet p = {};
	struct totals *all;
	__u32 zero = 0;
	int verdict;

	if (!read_packet(skb, &p))
		return PASS;
	verdict = decide(skb, &p);
	if (p.fragment && verdict == PASS && (all = bpf_map_lookup_elem(&totals, &zero)))
		all->fragments++;
	return verdict;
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

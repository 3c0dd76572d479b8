/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Reading a packet at an IPoIB interface's egress hook, and writing a note over its link header. */
#pragma once

#define MORE_FRAGMENTS	0x2000
#define FRAGMENT_OFFSET	0x1fff

struct link_header {
	__be32 qpn;
	__u8 mgid[12];
	__be32 group_bits;
	__be16 ethertype;
	__u16 reserved;
};
_Static_assert(sizeof(struct link_header) == sizeof(struct note), "a note replaces the header");

struct packet {
	struct link_header link;
	__u32 ip[5];		/* an IPv4 header, or the first half of an IPv6 one */
	struct flow_key key;
	bool is_report;		/* IGMP or MLD: the receivers may have changed */
	__u16 fragment;		/* IPv4's field, with MORE_FRAGMENTS and FRAGMENT_OFFSET */
	__u32 uid;
};

static __always_inline bool read_ipv4(struct packet *p)
{
	__u32 address = p->ip[4];

	if (!IN_MULTICAST(bpf_ntohl(address)) ||
	    p->link.group_bits != (address & bpf_htonl(0x0fffffff)))
		return false;
	p->key.address[3] = address;
	p->fragment = bpf_ntohl(p->ip[1]) & (MORE_FRAGMENTS | FRAGMENT_OFFSET);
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

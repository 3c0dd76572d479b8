/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * What the gate and the daemon share; the daemon's side is generated from this file. Each value has
 * one writer, the gate or the daemon, so that neither overwrites what the other is counting.
 */
#pragma once
#include <linux/types.h>

#define MAX_FLOWS	65536
#define KERNEL_UID	0xffffffff

struct flow_key {
	__u32 ifindex;
	__u32 address[4];	/* IPv4 in the last word alone */
	__u32 control;		/* neighbour discovery, IGMP or MLD */
};

/* Written by the gate. */
struct flow {
	__u64 last_packet;
	__u64 cgroup;
	__u64 dropped;
	__u32 diverted;
	__u32 passing;
};

enum { RULE_OPEN = 1, RULE_CLOSED };

/* Written by the daemon. */
struct rule {
	__u64 closed_until;
	__u32 state;
	__u32 replayed;
};

/* The key of what the daemon has vouched for. An MGID of zeros stands for any burst. */
struct group_key {
	__u32 ifindex;
	__u8 mgid[16];
};

enum { MODE_OBSERVING = 1, MODE_ENFORCING };
enum { SOCKET_REPLAY = 1, SOCKET_TEST, SOCKET_TEST_SEEN };

/* Written by the daemon. */
struct daemon {
	__u64 idle;		/* after this long the driver may have forgotten a flow's group */
	__u32 tap;		/* its ifindex */
	__u32 reads;		/* grows whenever packets have been read from the tap */
	__u32 drains;		/* grows whenever the tap was found empty */
	__u32 padding;
};

/* Written by the gate. */
struct watchdog {
	__u64 unread_since;
	__u64 last_nudge;
	__u64 flood_drops;
	__u32 reads_seen;
	__u32 padding;
};

enum { NOTE_DIVERTED = 1, NOTE_FIRST, NOTE_OBSERVED, NOTE_REPORT, NOTE_NUDGE };

/* Takes the place of IPoIB's link header on the way to the daemon. */
struct note {
	__u32 ifindex;
	__u32 uid;
	__u32 sequence;
	__be16 ethertype;	/* tells our frames from any that the stack sends to the tap */
	__u8 kind;
	__u8 control;
	__u32 mark;
	__u32 priority;
};

#define NOTE_ETHERTYPE	0x88b5	/* IEEE 802 local experimental */

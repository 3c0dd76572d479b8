/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * What the gate and the daemon share; the daemon's side is generated from this file. Each value has
 * one writer, the gate or the daemon, so that neither overwrites what the other is counting.
 */
#pragma once
#include <linux/types.h>

#define MAX_FLOWS	65536
#define KERNEL_UID	0xffffffff
/* A packet weighs 1, and 1 more for each so many bytes. */
#define WEIGHT_BYTES	1024
/* What the tap and the daemon may hold together. One user may have as much as remains free. */
#define ROOM		32000

struct flow_key {
	__u32 ifindex;
	__u32 address[4];	/* IPv4 in the last word alone */
	__u32 control;		/* neighbour discovery, IGMP or MLD */
};

/* Written by the gate. */
struct flow {
	__u64 last_packet;
	__u32 state;
	__u32 diverted;
	__u64 since;		/* the first packet after a quiet or closed time */
	__u32 queued;		/* packets that went ahead to a driver that may still be joining */
	__u32 returned;		/* those of them that it has taken out of its queue again */
	__u64 returned_at;	/* and when it took the last */
	__u32 overtaking;	/* it passes while the daemon still keeps some */
	__u32 interrupted;	/* its last replay was refused: the datagram must start again */
	__u32 fragments;	/* the count in `totals` at its last replay */
	__u32 padding;
	__u64 dropped;
	/* The socket that sends, and when it was last seen to. */
	__u64 cookie;
	__u64 cgroup;
	__u64 sender_seen;
};

enum { RULE_OPEN = 1, RULE_CLOSED };

/* Written by the daemon. */
struct rule {
	__u64 closed_until;
	__u64 driver_left;	/* the group, with its last local receiver */
	__u32 state;
	__u32 replayed;
};

/* The key of a group that the port is in. Its value is how long the driver may need to join, in ms. */
struct group_key {
	__u32 ifindex;
	__u8 mgid[16];
};

/* Which of the 256 groups whose keys differ only in the last byte go straight to the driver. */
struct bypass {
	__u8 groups[32];
	__u32 join_ms;
};

enum { MODE_OBSERVING = 1, MODE_ENFORCING };

/* Written by the daemon. */
struct interface {
	__u64 delay;		/* an allowed flow passes when it has been diverted for this long, */
	__u32 keep;		/* or when its user's diverted packets weigh this much */
	__s32 credit;		/* new flows are allowed while the daemon has at most this many to read */
	__u32 mode;
	__u32 padding;
};

enum { SOCKET_REPLAY = 1, SOCKET_TEST, SOCKET_TEST_SEEN };

/* Written by the daemon. */
struct daemon {
	__u64 idle;		/* after this long the driver may have forgotten a flow's group */
	__u32 tap;		/* its ifindex */
	__u32 reads;		/* grows whenever packets have been read from the tap */
	__u32 drains;		/* grows whenever the tap was found empty */
	__u32 kept;		/* the weight of what it keeps */
};

/* What has gone into the tap since the daemon found it empty. Written by the gate. */
struct unread {
	__u32 drains_seen;
	__u32 weight;
	__u32 new_flows;
	__u32 padding;
};

/* Written by the gate. */
struct totals {
	struct unread unread;
	__u64 unread_since;
	__u64 last_nudge;
	__u64 flood_drops;
	__u32 reads_seen;
	__u32 fragments;	/* IPv4 fragments that have passed, roughly */
};

enum { NOTE_DIVERTED = 1, NOTE_FIRST, NOTE_PASSED, NOTE_SENDER, NOTE_REPORT, NOTE_NUDGE };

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

// SPDX-License-Identifier: GPL-2.0
/* Follows joins and leaves on the wire, to know how many groups each port is in. */
#include <linux/hashtable.h>
#include <linux/jhash.h>
#include "simib.h"

struct membership {
	struct hlist_node node;
	union ib_gid mgid;
	const struct link *link;
	ktime_t since;
	bool granted;		/* false while the first join awaits its answer */
};

static DEFINE_HASHTABLE(memberships, 10);
static uint group_count[MAX_CABLES];

static u32 hash_of(const struct member_record *record)
{
	return jhash(&record->mgid, sizeof(record->mgid), 0);
}

static const struct link *member_of(const struct member_record *record)
{
	u64 index = be64_to_cpu(record->port_gid.global.interface_id) - PORT_GUID(0);

	return index < link_count ? &links[index] : NULL;
}

static struct membership *find(const struct member_record *record)
{
	struct membership *m;

	hash_for_each_possible(memberships, m, node, hash_of(record))
		if (m->link == member_of(record) && !memcmp(&m->mgid, &record->mgid, sizeof(m->mgid)))
			return m;
	return NULL;
}

static struct membership *add(const struct member_record *record)
{
	const struct link *link = member_of(record);
	struct membership *m = link ? kzalloc(sizeof(*m), GFP_ATOMIC) : NULL;

	if (m) {
		m->mgid = record->mgid;
		m->link = link;
		m->since = ktime_get();
		hash_add(memberships, &m->node, hash_of(record));
		group_count[link->index]++;
	}
	return m;
}

static void drop(struct membership *m)
{
	group_count[m->link->index]--;
	hash_del(&m->node);
	kfree(m);
}

/* False if the join would take its port past `cap` groups; 0 is no cap. */
bool members_admit(struct ib_sa_mad *request, uint cap)
{
	struct member_record *record = record_of(request);
	const struct link *link = member_of(record);

	if (!link || find(record))
		return true;
	if (cap && group_count[link->index] >= cap)
		return false;
	/* Counted at once, or a batch of joins would all slip under the cap. */
	add(record);
	return true;
}

uint members_count(const struct member_record *group)
{
	struct membership *m;
	uint count = 0;

	hash_for_each_possible(memberships, m, node, hash_of(group))
		count += m->granted && !memcmp(&m->mgid, &group->mgid, sizeof(m->mgid));
	return count;
}

/* Whether the link has joined the group within so many milliseconds. */
bool members_is_new(const struct link *link, const union ib_gid *mgid, uint ms)
{
	struct member_record record = { .mgid = *mgid };
	struct membership *m;

	link_gid(link, &record.port_gid);
	m = find(&record);
	return m && ktime_ms_delta(ktime_get(), m->since) < ms;
}

/* Takes the answer to a join or a leave. */
void members_note_answer(struct ib_sa_mad *answer)
{
	struct member_record *record = record_of(answer);
	struct membership *m = find(record);

	if (answer->mad_hdr.status) {
		if (m && !m->granted)
			drop(m);
	} else if (record->scope_state & 0xf) {
		m = m ?: add(record);
		if (m)
			m->granted = true;
	} else if (m) {
		drop(m);
	}
}

void members_forget(const struct link *link)
{
	struct hlist_node *next;
	struct membership *m;
	uint bucket;

	hash_for_each_safe(memberships, bucket, next, m, node)
		if (m->link == link)
			drop(m);
}

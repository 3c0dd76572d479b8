// SPDX-License-Identifier: GPL-2.0
/* The switches' multicast forwarding tables. */
#include "simib.h"

#define BLOCK (IB_SMP_DATA_SIZE / sizeof(__be16))

/* One port that one switch leaves out of one entry, whatever is written there. */
static struct { struct fabric_switch *sw; uint index, port; } stuck;

static __be16 *mask_at(struct fabric_switch *sw, uint position, uint index)
{
	return &sw->mft[position * MAX_MLIDS + index];
}

/* The links that the entry leads to, but not back through `in`; all the way if `onward`. */
static u16 links_behind(struct fabric_switch *sw, uint in, uint index, bool onward)
{
	uint position, bit;
	u16 found = 0;

	for (position = 0; position <= sw->ports / MASK_PORTS; position++) {
		unsigned long mask = be16_to_cpu(*mask_at(sw, position, index));

		for_each_set_bit(bit, &mask, MASK_PORTS) {
			uint port = position * MASK_PORTS + bit;

			if (port == in || port > sw->ports)
				continue;
			if (sw->far[port].link)
				found |= BIT(sw->far[port].link - links);
			else if (sw->far[port].sw && onward)
				found |= links_behind(sw->far[port].sw, sw->far[port].port, index, true);
		}
	}
	return found;
}

/* The links that a packet from link `from` would reach now. */
u16 mft_reach(uint from, u16 mlid)
{
	uint index = mlid - MLID_BASE;

	return index < mlids ? links_behind(far_ends[from].sw, far_ends[from].port, index, true) : 0;
}

static void write_mask(struct fabric_switch *sw, uint position, uint index, __be16 mask)
{
	if (sw == stuck.sw && index == stuck.index && position == stuck.port / MASK_PORTS)
		mask &= ~cpu_to_be16(BIT(stuck.port % MASK_PORTS));
	if (mask == *mask_at(sw, position, index))
		return;
	*mask_at(sw, position, index) = mask;
	wire_log_forwarding(sw, MLID_BASE + index, links_behind(sw, 0, index, false));
}

/* Gets or sets the block that an SMP's attribute modifier names; false if there is none. */
bool mft_block(struct fabric_switch *sw, u32 modifier, bool set, __be16 *data)
{
	uint position = modifier >> 28, first = (modifier & 0x1ff) * BLOCK, i;

	if (position > sw->ports / MASK_PORTS)
		return false;
	if (set && memcmp(data, mask_at(sw, position, first), IB_SMP_DATA_SIZE))
		for (i = 0; i < BLOCK; i++)
			write_mask(sw, position, first + i, data[i]);
	memcpy(data, mask_at(sw, position, first), IB_SMP_DATA_SIZE);
	return true;
}

static int set_stuck(const char *value, const struct kernel_param *kp)
{
	uint n, mlid, port;

	if (sysfs_streq(value, "none")) {
		LOCKED(stuck.sw = NULL);
		return 0;
	}
	if (sscanf(value, "%u %u %u", &n, &mlid, &port) != 3 || n >= ARRAY_SIZE(switches) ||
	    !switches[n] || mlid - MLID_BASE >= mlids || port > switches[n]->ports)
		return -EINVAL;
	LOCKED({
		stuck.sw = switches[n];
		stuck.index = mlid - MLID_BASE;
		stuck.port = port;
		write_mask(stuck.sw, port / MASK_PORTS, stuck.index,
			   *mask_at(stuck.sw, port / MASK_PORTS, stuck.index));
	});
	return 0;
}
module_param_call(mft_stuck, set_stuck, NULL, NULL, 0200);
MODULE_PARM_DESC(mft_stuck, "'SWITCH MLID PORT' keeps the port out of that entry, until 'none'");

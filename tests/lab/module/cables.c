// SPDX-License-Identifier: GPL-2.0
/*
 * What is cabled to what. There is one switch, with link n on port n + 1; or a
 * spine with leaf n on port n + 1, and the links dealt out to the leaves in turn.
 */
#include <linux/vmalloc.h>
#include "simib.h"

#define UPLINK MAX_PORTS

struct fabric_switch *switches[1 + MAX_LEAVES];
uint mlids = 1024;

static int set_mlids(const char *value, const struct kernel_param *kp)
{
	return param_set_uint_minmax(value, kp, 1, MAX_MLIDS);
}
module_param_call(mlids, set_mlids, param_get_uint, &mlids, 0444);
MODULE_PARM_DESC(mlids, "the size of each switch's multicast table");

static uint leaves;
module_param(leaves, uint, 0444);
MODULE_PARM_DESC(leaves, "number of leaf switches under a spine; 0 for one switch");

static uint link_slow, link_small_mtu;
module_param(link_slow, uint, 0644);
MODULE_PARM_DESC(link_slow, "bit n makes link n train at 2.5 Gb/s when it is next plugged in");
module_param(link_small_mtu, uint, 0644);
MODULE_PARM_DESC(link_small_mtu, "bit n gives link n an MTU of 1024 when it is next plugged in");

struct far_end far_ends[MAX_CABLES];

/* Trap 128 tells the subnet manager that a switch port changed state. */
static void switch_trap(struct fabric_switch *sw)
{
	struct packet *p = kzalloc(sizeof(*p) + sizeof(struct ib_smp), GFP_ATOMIC);
	static u64 tid;
	struct ib_smp *smp;

	sw->info[SW_STATE_BYTE] |= SW_STATE_CHANGED;
	if (!p)
		return;
	p->len = sizeof(*smp);
	p->slid = lid_of(&sw->port[0]);
	p->dlid = be16_to_cpu(sw->port[0].info.sm_lid);
	smp = (void *)p->data;
	smp->base_version = IB_MGMT_BASE_VERSION;
	smp->mgmt_class = IB_MGMT_CLASS_SUBN_LID_ROUTED;
	smp->class_version = 1;
	smp->method = IB_MGMT_METHOD_TRAP;
	smp->attr_id = IB_SMP_ATTR_NOTICE;
	smp->tid = cpu_to_be64(++tid);
	put_unaligned_be32(0x81000002, smp->data);	/* generic, urgent, switch */
	put_unaligned_be16(128, smp->data + 4);
	put_unaligned_be16(p->slid, smp->data + 6);
	put_unaligned_be16(p->slid, smp->data + 10);
	switch_route(sw, p);
	kfree(p);
}

/* Bit n of `unplugged` pulls link n's cable; every other cable is put back. */
void recable(uint unplugged)
{
	uint n;

	for (n = 0; n < link_count && links[n].adapter; n++) {
		struct port *far = &far_ends[n].sw->port[far_ends[n].port];
		bool down = unplugged & BIT(n);

		if (down == (state_of(&links[n].port) == IB_PORT_DOWN))
			continue;
		port_train(&links[n].port, link_slow & BIT(n), link_small_mtu & BIT(n));
		port_train(far, link_slow & BIT(n), link_small_mtu & BIT(n));
		port_set_state(&links[n].port, down ? IB_PORT_DOWN : IB_PORT_INIT);
		port_set_state(far, down ? IB_PORT_DOWN : IB_PORT_INIT);
		if (down) {
			members_forget(&links[n]);
			port_event(&links[n], IB_EVENT_PORT_ERR);
		}
		switch_trap(far_ends[n].sw);
	}
}

static uint link_down;

static int set_link_down(const char *value, const struct kernel_param *kp)
{
	int err = param_set_uint(value, kp);

	LOCKED(recable(link_down));
	return err;
}
module_param_call(link_down, set_link_down, param_get_uint, &link_down, 0644);
MODULE_PARM_DESC(link_down, "bit n unplugs link n");

static int set_reregister(const char *value, const struct kernel_param *kp)
{
	uint n;

	if (kstrtouint(value, 0, &n) || n >= link_count || !links[n].adapter)
		return -EINVAL;
	LOCKED(port_event(&links[n], IB_EVENT_CLIENT_REREGISTER));
	return 0;
}
module_param_call(reregister, set_reregister, NULL, NULL, 0200);
MODULE_PARM_DESC(reregister, "writing n tells the users of link n to join their groups again");

static struct fabric_switch *switch_new(uint index)
{
	/* A subnet manager writes a block once for every 16 ports, used or not. */
	uint ports = leaves ? MAX_PORTS : link_count, n;
	struct fabric_switch *sw = vzalloc(struct_size(sw, mft, (ports / MASK_PORTS + 1) * MAX_MLIDS));

	if (!sw)
		return NULL;
	sw->index = index;
	sw->ports = ports;
	if (index)
		snprintf(sw->name, sizeof(sw->name), "simib leaf %u", index - 1);
	else
		strscpy(sw->name, leaves ? "simib spine" : "simib switch", sizeof(sw->name));
	for (n = 0; n <= ports; n++) {
		port_init(&sw->port[n], n ? 0 : IB_PORT_TRAP_SUP | IB_PORT_SL_MAP_SUP);
		port_set_state(&sw->port[n], n ? IB_PORT_DOWN : IB_PORT_ACTIVE);
	}
	memset(sw->lft, 0xff, sizeof(sw->lft));
	put_unaligned_be16(LIDS, sw->info);
	put_unaligned_be16(mlids, sw->info + 4);
	sw->info[SW_STATE_BYTE] = SW_STATE_CHANGED;
	return sw;
}

static void plug_in(struct fabric_switch *sw, u8 port, struct far_end far)
{
	sw->far[port] = far;
	port_set_state(&sw->port[port], IB_PORT_INIT);
}

int cables_init(void)
{
	uint n;

	if (leaves > MAX_LEAVES)
		return -EINVAL;
	for (n = 0; n <= leaves; n++) {
		switches[n] = switch_new(n);
		if (!switches[n])
			return -ENOMEM;
	}
	for (n = 1; n <= leaves; n++) {
		plug_in(switches[0], n, (struct far_end) { .sw = switches[n], .port = UPLINK });
		plug_in(switches[n], UPLINK, (struct far_end) { .sw = switches[0], .port = n });
	}
	for (n = 0; n < link_count; n++) {
		far_ends[n].sw = switches[leaves ? 1 + n % leaves : 0];
		far_ends[n].port = 1 + (leaves ? n / leaves : n);
		plug_in(far_ends[n].sw, far_ends[n].port, (struct far_end) { .link = &links[n] });
	}
	return 0;
}

void cables_exit(void)
{
	uint n;

	for (n = 0; n < ARRAY_SIZE(switches); n++)
		vfree(switches[n]);
}

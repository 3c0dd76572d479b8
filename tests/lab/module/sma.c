// SPDX-License-Identifier: GPL-2.0
/* Ports and their subnet management agent. The node is `sw` or `link`; the other is NULL. */
#include "simib.h"

#define BAD_ATTR	IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB
#define BAD_VALUE	IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE

void port_set_state(struct port *p, u8 state)
{
	u8 phys = state == IB_PORT_DOWN ? IB_PORT_PHYS_STATE_POLLING :
					  IB_PORT_PHYS_STATE_LINK_UP;

	p->info.linkspeed_portstate = 0x70 | state;
	p->info.portphysstate_linkdown = phys << 4 | 2;
}

/* 4x QDR and MTU 4096; or 1x SDR if slow, and MTU 1024 if small. */
void port_train(struct port *p, bool slow, bool small_mtu)
{
	u8 mtu = small_mtu ? IB_MTU_1024 : IB_MTU_4096;

	p->info.link_width_active = slow ? IB_WIDTH_1X : IB_WIDTH_4X;
	p->info.linkspeedactive_enabled = (slow ? IB_SPEED_SDR : IB_SPEED_QDR) << 4 | 7;
	p->info.neighbormtu_mastersmsl = mtu << 4 | (p->info.neighbormtu_mastersmsl & 0xf);
	p->info.inittypereply_mtucap = mtu;
}

/* Eight data VLs, waiting for a subnet manager. */
void port_init(struct port *p, u32 capabilities)
{
	p->info = (struct ib_port_info) {
		.gid_prefix = cpu_to_be64(0xfe80ULL << 48),
		.cap_mask = cpu_to_be32(capabilities),
		.link_width_enabled = 3, .link_width_supported = 3,
		.vlcap_inittype = 0x40, .operationalvl_pei_peo_fpi_fpo = 0x40,
		.vl_arb_high_cap = 8, .vl_arb_low_cap = 8,
		.guid_cap = 1, .resv_resptimevalue = 16,
	};
	p->pkeys[0] = cpu_to_be16(IB_DEFAULT_PKEY_FULL);
	port_train(p, false, false);
	port_set_state(p, IB_PORT_INIT);
}

void port_event(struct link *link, enum ib_event_type type)
{
	if (link)
		ib_dispatch_event(&(struct ib_event) {
			.device = &link->adapter->ib, .event = type,
			.element.port_num = link->port_num });
}

static void set_port_info(struct link *link, struct port *p, struct ib_port_info *new)
{
	struct ib_port_info *cur = &p->info;
	u8 want = new->linkspeed_portstate & 0xf, was = state_of(p);

	if (cur->gid_prefix != new->gid_prefix)
		port_event(link, IB_EVENT_GID_CHANGE);
	if (cur->lid != new->lid)
		port_event(link, IB_EVENT_LID_CHANGE);
	if (cur->sm_lid != new->sm_lid)
		port_event(link, IB_EVENT_SM_CHANGE);
	if (new->clientrereg_resv_subnetto & 0x80) {
		members_forget(link);
		port_event(link, IB_EVENT_CLIENT_REREGISTER);
	}

	cur->gid_prefix = new->gid_prefix;
	cur->mkey = new->mkey;
	cur->mkey_lease_period = new->mkey_lease_period;
	cur->mkeyprot_resv_lmc = new->mkeyprot_resv_lmc;
	cur->lid = new->lid;
	cur->sm_lid = new->sm_lid;
	cur->neighbormtu_mastersmsl = new->neighbormtu_mastersmsl;
	cur->vl_high_limit = new->vl_high_limit;
	cur->vlstallcnt_hoqlife = new->vlstallcnt_hoqlife;
	cur->localphyerrors_overrunerrors = new->localphyerrors_overrunerrors;
	cur->clientrereg_resv_subnetto = new->clientrereg_resv_subnetto & 0x1f;
	if (new->operationalvl_pei_peo_fpi_fpo >> 4)
		cur->operationalvl_pei_peo_fpi_fpo = new->operationalvl_pei_peo_fpi_fpo;

	if (!want || was == IB_PORT_DOWN)
		return;
	/* A link that is told to go down trains again at once. */
	port_set_state(p, want == IB_PORT_DOWN ? IB_PORT_INIT : want);
	if ((was == IB_PORT_ACTIVE) != (want == IB_PORT_ACTIVE))
		port_event(link, want == IB_PORT_ACTIVE ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR);
}

/* Get or Set one 64-byte block of a table. */
static u16 table_block(void *table, size_t size, u32 block, bool set, u8 *data)
{
	if (block >= size / IB_SMP_DATA_SIZE)
		return BAD_VALUE;
	table += block * IB_SMP_DATA_SIZE;
	if (set)
		memcpy(table, data, IB_SMP_DATA_SIZE);
	memcpy(data, table, IB_SMP_DATA_SIZE);
	return 0;
}

static u16 sma_attribute(struct fabric_switch *sw, struct link *link, u8 in_port,
			 struct ib_smp *smp)
{
	__be64 guid = cpu_to_be64(link ? PORT_GUID(link->index) : SWITCH_GUID + sw->index);
	__be64 node_guid = link ? link->adapter->ib.node_guid : guid;
	uint ports = link ? link->adapter->ib.phys_port_cnt : sw->ports;
	struct port *p = link ? &link->port : &sw->port[0];
	bool set = smp->method == IB_MGMT_METHOD_SET;
	u32 mod = be32_to_cpu(smp->attr_mod);
	u8 *data = smp->data;

	if (!set)
		memset(data, 0, IB_SMP_DATA_SIZE);

	switch (smp->attr_id) {
	case IB_SMP_ATTR_NODE_DESC:
		strscpy(data, link ? link->adapter->ib.node_desc : sw->name, IB_SMP_DATA_SIZE);
		return 0;
	case IB_SMP_ATTR_NODE_INFO:
		*(struct ib_node_info *)data = (struct ib_node_info) {
			.base_version = 1, .class_version = 1,
			.node_type = link ? RDMA_NODE_IB_CA : RDMA_NODE_IB_SWITCH,
			.num_ports = ports, .local_port_num = in_port,
			.sys_guid = node_guid, .node_guid = node_guid, .port_guid = guid,
			.partition_cap = cpu_to_be16(PKEYS),
		};
		return 0;
	case IB_SMP_ATTR_GUID_INFO:
		memset(data, 0, IB_SMP_DATA_SIZE);
		memcpy(data, &guid, sizeof(guid));
		return 0;
	case IB_SMP_ATTR_PORT_INFO:
		mod &= 0xff;
		if (mod > ports)
			return BAD_VALUE;
		if (link && mod)
			link = link_of(&link->adapter->ib, mod);
		p = link ? &link->port : &sw->port[mod];
		if (set)
			set_port_info(link, p, (void *)data);
		p->info.local_port_num = in_port;
		memcpy(data, &p->info, sizeof(p->info));
		return 0;
	case IB_SMP_ATTR_PKEY_TABLE:
		mod &= 0xffff;
		if (set && !mod && memcmp(p->pkeys, data, sizeof(p->pkeys)))
			port_event(link, IB_EVENT_PKEY_CHANGE);
		return table_block(p->pkeys, sizeof(p->pkeys), mod, set, data);
	case IB_SMP_ATTR_SL_TO_VL_TABLE:
	case IB_SMP_ATTR_VL_ARB_TABLE:
		return 0;	/* accepted and forgotten: there are no lanes */
	}
	if (link)
		return BAD_ATTR;

	switch (smp->attr_id) {
	case IB_SMP_ATTR_SWITCH_INFO:
		if (set) {
			/* LinearFDBTop, default ports, then a write-one-to-clear bit */
			memcpy(sw->info + 6, data + 6, 5);
			sw->info[SW_STATE_BYTE] = (data[SW_STATE_BYTE] & 0xf8) |
				(sw->info[SW_STATE_BYTE] & ~data[SW_STATE_BYTE] & SW_STATE_CHANGED);
		}
		memcpy(data, sw->info, sizeof(sw->info));
		return 0;
	case IB_SMP_ATTR_LINEAR_FORWARD_TABLE:
		return table_block(sw->lft, sizeof(sw->lft), mod, set, data);
	case IB_SMP_ATTR_MCAST_FORWARD_TABLE:
		return mft_block(sw, mod, set, (__be16 *)data) ? 0 : BAD_VALUE;
	}
	return BAD_ATTR;
}

/* Turns a request into its response in place; false if the SMA gives none. */
bool sma_answer(struct fabric_switch *sw, struct link *link, u8 in_port, struct ib_smp *smp)
{
	bool directed = smp->mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE;

	if ((!directed && smp->mgmt_class != IB_MGMT_CLASS_SUBN_LID_ROUTED) ||
	    (smp->method != IB_MGMT_METHOD_GET && smp->method != IB_MGMT_METHOD_SET) ||
	    smp->attr_id == IB_SMP_ATTR_SM_INFO)
		return false;
	/* Of the M_Key's protection, only that of a switch against Gets is played. */
	if (sw && sw->port[0].info.mkeyprot_resv_lmc >> 6 >= 2 && smp->mkey != sw->port[0].info.mkey)
		return false;
	smp->status = cpu_to_be16(sma_attribute(sw, link, in_port, smp));
	if (directed)
		smp->status |= IB_SMP_DIRECTION;
	smp->method = IB_MGMT_METHOD_GET_RESP;
	return true;
}

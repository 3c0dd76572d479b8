// SPDX-License-Identifier: GPL-2.0
/* Loading builds a fresh fabric, and unloading leaves nothing of it. */
#include "simib.h"

DEFINE_SPINLOCK(fabric_lock);
struct link links[MAX_CABLES];
uint link_count;

static uint adapters = 4;
module_param(adapters, uint, 0444);
MODULE_PARM_DESC(adapters, "number of adapters");

static bool dual_port;
module_param(dual_port, bool, 0444);
MODULE_PARM_DESC(dual_port, "give the last adapter a second port");

static void remove_fabric(void)
{
	uint n;

	/* On a port that is down, leaves fail at once instead of waiting for an SA. */
	LOCKED(recable(~0U));
	for (n = 0; n < link_count; n++)
		if (links[n].twin)
			adapter_unregister(links[n].twin);
	for (n = 0; n < adapters && links[n].adapter; n++)
		adapter_unregister(links[n].adapter);
	discard_delayed();
	pace_exit();
	for (n = 0; n < link_count; n++)
		LOCKED(members_forget(&links[n]));
	for (n = 0; n < link_count; n++)
		if (links[n].twin)
			adapter_free(links[n].twin);
	for (n = 0; n < adapters && links[n].adapter; n++)
		adapter_free(links[n].adapter);
	cables_exit();
	wire_exit();
}

static int __init simib_init(void)
{
	uint n;
	int err;

	if (!adapters || adapters > MAX_CABLES - dual_port)
		return -EINVAL;
	err = wire_init();
	if (err)
		return err;
	link_count = adapters + dual_port;
	pace_init();
	err = cables_init();
	for (n = 0; n < adapters && !err; n++)
		err = adapter_add(n, n == adapters - 1 ? 1 + dual_port : 1);
	err = err ?: twins_add();
	if (err)
		remove_fabric();
	return err;
}
module_init(simib_init);

static void __exit simib_exit(void)
{
	remove_fabric();
}
module_exit(simib_exit);

MODULE_DESCRIPTION("Simulated InfiniBand adapters and switches for tests");
MODULE_LICENSE("GPL");

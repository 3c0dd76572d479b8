// SPDX-License-Identifier: GPL-2.0
/* mlx5 and hfi1 give an IPoIB interface several send queues, where the plain driver uses one. */
#include <linux/netdevice.h>
#include <linux/nsproxy.h>
#include <linux/rtnetlink.h>
#include "simib.h"

static int use_all_queues(const char *value, const struct kernel_param *kp)
{
	struct net_device *dev;
	char name[IFNAMSIZ];
	int err;

	if (sscanf(value, "%15s", name) != 1)
		return -EINVAL;
	rtnl_lock();
	dev = __dev_get_by_name(current->nsproxy->net_ns, name);
	err = dev ? netif_set_real_num_tx_queues(dev, dev->num_tx_queues) : -ENODEV;
	rtnl_unlock();
	return err;
}
module_param_call(all_send_queues, use_all_queues, NULL, NULL, 0200);
MODULE_PARM_DESC(all_send_queues, "makes the writer's interface of this name use every queue that it has");

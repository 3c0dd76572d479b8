/* SPDX-License-Identifier: GPL-2.0 */
/* What differs between the kernels that the lab can boot. Kbuild adds what only the headers tell. */
#pragma once
#include <linux/version.h>

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 12, 0)
#include <linux/unaligned.h>
#else
#include <asm/unaligned.h>
#endif

#ifdef CQ_TAKES_UDATA		/* before 6.11 */
typedef struct ib_udata cq_user_data;
#else
typedef struct uverbs_attr_bundle cq_user_data;
#endif

#ifdef NO_KERNEL_CAP_FLAGS	/* before 5.19 */
#define kernel_cap_flags	device_cap_flags
#define IBK_LOCAL_DMA_LKEY	IB_DEVICE_LOCAL_DMA_LKEY
#endif

/* Debian 11. RHEL 8.7 calls itself 4.18, but has the RDMA core of 5.15. */
#if LINUX_VERSION_CODE < KERNEL_VERSION(5, 11, 0) && !defined(RHEL_RELEASE_CODE)
#define OLD_RDMA_CORE
typedef u8 port_number;
#else
typedef u32 port_number;
#endif

/* Ubuntu 20.04, where nothing that destroys can fail. */
#if LINUX_VERSION_CODE < KERNEL_VERSION(5, 5, 0) && !defined(RHEL_RELEASE_CODE)
#define RDMA_CORE_5_4
#define DESTROY(name, ...) static void name(__VA_ARGS__)
#define DESTROYED
struct rdma_ah_init_attr { struct rdma_ah_attr *ah_attr; };
#else
#define DESTROY(name, ...) static int name(__VA_ARGS__)
#define DESTROYED 0
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 13, 0)
#define hrtimer_setup(timer, callback, clock, mode) \
	(hrtimer_init(timer, clock, mode), (timer)->function = callback)
#endif

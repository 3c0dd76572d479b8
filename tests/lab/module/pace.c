// SPDX-License-Identifier: GPL-2.0
/*
 * SMPs that take time. Those that wait are delivered together, since the
 * emulator pays far more for a timer than for an SMP.
 */
#include <linux/prandom.h>
#include "simib.h"

/* After a pause this long, the next run of SMPs draws a new delay. */
#define PAUSE_US 2000

static uint smp_delay_us[2];
module_param_array(smp_delay_us, uint, NULL, 0644);
MODULE_PARM_DESC(smp_delay_us, "the least and the most that a run of SMPs waits for each answer");

static uint smps_sent;
module_param(smps_sent, uint, 0444);
MODULE_PARM_DESC(smps_sent, "the subnet management requests that have left an adapter");

static LIST_HEAD(waiting);
static struct hrtimer timer;

static void empty_queue(bool deliver)
{
	struct packet *p, *next;

	list_for_each_entry_safe(p, next, &waiting, delayed) {
		if (deliver)
			transmit(p);
		kfree(p);
	}
	INIT_LIST_HEAD(&waiting);
}

static enum hrtimer_restart deliver_waiting(struct hrtimer *unused)
{
	LOCKED(empty_queue(true));
	return HRTIMER_NORESTART;
}

/* Counts an SMP request; true if it now belongs to the queue. */
bool pace_smp(struct packet *p)
{
	/* A fixed seed, so that a failing scenario can be repeated. */
	static struct rnd_state dice = { 0x5eed0809, 0x5eed0a0b, 0x5eed0c0d, 0x5eed0e0f };
	static uint delay_us;
	uint least = smp_delay_us[0], most = max(least, smp_delay_us[1]);

	smps_sent++;
	if (!most)
		return false;
	if (list_empty(&waiting)) {
		if (ktime_us_delta(ktime_get(), hrtimer_get_expires(&timer)) > PAUSE_US)
			delay_us = least + prandom_u32_state(&dice) % (most - least + 1);
		hrtimer_start(&timer, (u64)delay_us * NSEC_PER_USEC, HRTIMER_MODE_REL);
	}
	list_add_tail(&p->delayed, &waiting);
	return true;
}

void pace_init(void)
{
	hrtimer_setup(&timer, deliver_waiting, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
}

void pace_exit(void)
{
	hrtimer_cancel(&timer);
	LOCKED(empty_queue(false));
}

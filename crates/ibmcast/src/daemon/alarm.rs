//! The event loop's one timer.
//!
//! tokio's own is up to 2 ms late, which every first packet would pay, and wakes the process several
//! times on its way to a distant deadline.

use std::io;
use std::os::fd::OwnedFd;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use tokio::io::unix::AsyncFd;

use super::readable::{poll_read, register};

pub(super) struct Alarm {
    timer: AsyncFd<OwnedFd>,
    set_for: Option<Instant>,
}

impl Alarm {
    pub(super) fn new() -> io::Result<Self> {
        let timer = timerfd_create(
            TimerfdClockId::Monotonic,
            TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC,
        )?;
        Ok(Self { timer: register(timer)?, set_for: None })
    }

    pub(super) fn set(&mut self, deadline: Option<Instant>) -> io::Result<()> {
        if deadline == self.set_for {
            return Ok(());
        }
        // A time of zero would stop the timer instead.
        let left = deadline
            .map(|at| at.saturating_duration_since(Instant::now()).max(Duration::from_nanos(1)));
        let it_value = Timespec::try_from(left.unwrap_or_default()).map_err(io::Error::other)?;
        let setting = Itimerspec { it_interval: Timespec::default(), it_value };
        timerfd_settime(self.timer.get_ref(), TimerfdTimerFlags::empty(), &setting)?;
        self.set_for = deadline;
        Ok(())
    }

    pub(super) fn poll_ring(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let rung =
            poll_read(&mut self.timer, cx, |timer| Ok(rustix::io::read(timer, &mut [0; 8])?));
        rung.map(|_| self.set_for = None)
    }
}

//! Where diverted packets wait: the tap, and then the spool. Both outlive a killed daemon.

use std::mem::ManuallyDrop;
use std::task::Context;

use ibmcast_core::IfIndex;
use ibmcast_net::{Netlink, Note, Progress, Spool, Tap};
use tokio::io::unix::AsyncFd;

use super::readable::{BATCH, read_batch, register};
use super::store::{self, Stored};

/// The notes that a killed daemon has left. A start that fails must leave them in the spool.
pub(super) type Inheritance = ManuallyDrop<Vec<Note>>;

#[derive(Debug)]
pub(super) struct Diversion {
    tap: AsyncFd<Tap>,
    tap_had_more: bool,
    spool: Spool,
}

impl Diversion {
    pub(super) async fn open(netlink: &Netlink) -> anyhow::Result<(Self, Inheritance)> {
        let earlier = Stored::take();
        let (mut spool, left) = Spool::open(earlier.spool)?;
        let mut left = ManuallyDrop::new(left);
        store::put(store::SPOOL, &spool);
        let tap = match earlier.tap {
            Some(tap) => Tap::adopt(tap, netlink, &mut spool, &mut left).await?,
            None => Tap::create(netlink).await?,
        };
        store::put(store::TAP, &tap);
        Ok((Self { tap: register(tap)?, tap_had_more: false, spool }, left))
    }

    pub(super) fn poll_notes(&mut self, cx: &mut Context<'_>) -> Option<(Vec<Note>, Progress)> {
        let notes = read_batch(&mut self.tap, cx, |tap| tap.read(&mut self.spool));
        let more = notes.len() == BATCH;
        // The gate must also hear that the tap is empty when a full batch happened to empty it.
        let news = std::mem::replace(&mut self.tap_had_more, more) || !notes.is_empty();
        news.then_some((notes, if more { Progress::Read } else { Progress::Emptied }))
    }

    pub(super) fn tap_drops(&self) -> u64 {
        self.tap.get_ref().drops()
    }

    pub(super) fn tap_index(&self) -> IfIndex {
        self.tap.get_ref().index()
    }

    /// Sees to it that the tap exists and is up. True if it had been deleted.
    pub(super) async fn secure_tap(&mut self, netlink: &Netlink) -> anyhow::Result<bool> {
        if self.tap.get_ref().keep_up(netlink).await? {
            return Ok(false);
        }
        self.tap = register(Tap::create(netlink).await?)?;
        store::put(store::TAP, self.tap.get_ref());
        Ok(true)
    }

    /// The store outlasts a restart, and an older version would take the tap for a running daemon's.
    pub(super) fn close(self) {
        [store::TAP, store::SPOOL].into_iter().for_each(store::remove);
    }
}

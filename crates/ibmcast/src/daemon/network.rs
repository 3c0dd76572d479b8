//! The network edge on the event loop: the tap, netlink's notifications, and the gates' filters.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use ibmcast_core::{Destination, IfIndex, Link, Packet};
use ibmcast_net::{
    Bell, Error, Filter, Gate, Listings, Loader, Netlink, Note, Notification, Replayed, Replayer,
    Tap, Watcher,
};
use ibmcast_proto::Mgid;
use tokio::io::unix::AsyncFd;

use super::readable::{poll_read, register};

const BATCH: usize = 64;
/// A leading packet is looked after this often at first, and ever more rarely while it is stuck.
const LEAD_CHECKS: [Duration; 2] = [Duration::from_micros(100), Duration::from_millis(50)];

#[derive(Debug)]
pub(super) enum Input {
    Notes { notes: Vec<Note>, more: bool },
    Notifications(Vec<Notification>),
    ReceiversChanged,
}

#[derive(Debug)]
struct Attachment {
    filter: Filter,
    /// The gate has been seen to work here. That takes an interface that is up.
    tested: bool,
}

pub(super) struct Network {
    /// First, so that it is dropped, and stops diverting, before the tap.
    pub(super) gate: Gate,
    pub(super) listings: Listings,
    tap: AsyncFd<Tap>,
    tap_had_more: bool,
    watcher: AsyncFd<Watcher>,
    /// None where netlink tells of receivers.
    bell: Option<Result<AsyncFd<Bell>, String>>,
    netlink: Netlink,
    replayer: Replayer,
    latest_lead: Instant,
    attachments: BTreeMap<IfIndex, Attachment>,
    /// Interfaces on which the last try to attach failed.
    failed: BTreeSet<IfIndex>,
    /// Interfaces whose qdisc this daemon or an earlier one added.
    pub(super) own_qdiscs: BTreeSet<IfIndex>,
}

impl Network {
    pub(super) async fn open() -> anyhow::Result<Self> {
        let netlink = Netlink::connect()?;
        let tap = register(Tap::create(&netlink).await?)?;
        let mut loader = Loader::default();
        let mut gate = Gate::load(&mut loader, tap.get_ref().index())?;
        let watcher = Watcher::open()?;
        Ok(Self {
            bell: match (!watcher.tells_of_receivers()).then(|| Bell::load(&mut loader)) {
                Some(Ok(bell)) => Some(Ok(register(bell)?)),
                Some(Err(error)) => Some(Err(error.to_string())),
                None => None,
            },
            replayer: Replayer::open(&mut gate)?,
            listings: Listings::open()?,
            watcher: register(watcher)?,
            tap_had_more: false,
            latest_lead: Instant::now(),
            attachments: BTreeMap::new(),
            failed: BTreeSet::new(),
            own_qdiscs: BTreeSet::new(),
            gate,
            tap,
            netlink,
        })
    }

    pub(super) fn poll_input(&mut self, cx: &mut Context<'_>) -> Poll<Input> {
        if let Some(Ok(bell)) = &mut self.bell
            && !read_batch(bell, cx, Bell::read).is_empty()
        {
            return Poll::Ready(Input::ReceiversChanged);
        }
        let notifications = read_batch(&mut self.watcher, cx, Watcher::read);
        if !notifications.is_empty() {
            return Poll::Ready(Input::Notifications(notifications));
        }
        let notes = read_batch(&mut self.tap, cx, Tap::read);
        let more = notes.len() == BATCH;
        // The gate must also hear that the tap is empty when a full batch happened to empty it.
        if !std::mem::replace(&mut self.tap_had_more, more) && notes.is_empty() {
            return Poll::Pending;
        }
        // If this fails, the gate takes the daemon for hung and opens, which is the safe side.
        let _ = self.gate.maps.note_progress(!more);
        Poll::Ready(Input::Notes { notes, more })
    }

    /// Has the driver's changes of receivers reported at once, where the kernel allows.
    pub(super) fn attach_bell(&mut self) -> Result<(), String> {
        match &mut self.bell {
            Some(Ok(bell)) => bell.get_mut().attach().map_err(|error| error.to_string()),
            Some(Err(reason)) => Err(reason.clone()),
            None => Ok(()),
        }
    }

    pub(super) fn tap_index(&self) -> IfIndex {
        self.tap.get_ref().index()
    }

    /// Sees to it that the tap exists and is up. True if it had been deleted.
    pub(super) async fn secure_tap(&mut self) -> anyhow::Result<bool> {
        if self.tap.get_ref().keep_up(&self.netlink).await? {
            return Ok(false);
        }
        self.tap = register(Tap::create(&self.netlink).await?)?;
        self.gate.maps.divert_to(self.tap_index())?;
        Ok(true)
    }

    pub(super) async fn links(&self) -> Result<Vec<Link>, Error> {
        self.netlink.ipoib_links().await
    }

    pub(super) fn replay(
        &mut self,
        index: IfIndex,
        mgid: Mgid,
        packet: &Packet,
        lead: Option<Destination>,
    ) -> Replayed {
        if lead.is_some() {
            self.latest_lead = Instant::now();
        }
        self.replayer.send(index, mgid, packet, lead)
    }

    pub(super) fn taken_leads(&mut self) -> Vec<(IfIndex, Destination)> {
        self.replayer.taken()
    }

    pub(super) fn next_lead_check(&self) -> Option<Instant> {
        let [soonest, latest] = LEAD_CHECKS;
        self.replayer
            .is_waiting()
            .then(|| Instant::now() + (self.latest_lead.elapsed() / 4).clamp(soonest, latest))
    }

    pub(super) fn is_attached(&self, index: IfIndex) -> bool {
        self.attachments.contains_key(&index)
    }

    /// Attaches the gate unless it is there, and tests it unless it has been.
    pub(super) async fn attach(&mut self, link: &Link) -> Result<(), Error> {
        self.failed.insert(link.index);
        if !self.is_attached(link.index) {
            let filter =
                Filter::attach(link, &mut self.gate, &mut self.own_qdiscs, &self.netlink).await?;
            self.attachments.insert(link.index, Attachment { filter, tested: false });
        }
        if let Some(attachment) =
            self.attachments.get_mut(&link.index).filter(|known| link.up && !known.tested)
        {
            self.gate.test(link)?;
            attachment.tested = true;
        }
        self.failed.remove(&link.index);
        Ok(())
    }

    /// Forgets a filter that someone has deleted. True if there was one.
    pub(super) async fn has_lost_filter(&mut self, index: IfIndex) -> bool {
        match self.attachments.get(&index) {
            Some(attachment) if !attachment.filter.is_present(&self.netlink).await => {
                self.attachments.remove(&index).is_some()
            }
            _ => false,
        }
    }

    /// Leaves the interface as it was. False if an empty qdisc has to stay.
    pub(super) async fn detach(&mut self, index: IfIndex) -> Result<bool, Error> {
        self.attachments.remove(&index);
        Filter::remove(index, &self.netlink).await?;
        // A gate that failed is tried again, and the qdisc must not come and go each time.
        if self.failed.remove(&index) {
            return Ok(false);
        }
        if self.own_qdiscs.remove(&index) && !Filter::remove_qdisc(index, &self.netlink).await? {
            self.own_qdiscs.insert(index);
            return Ok(false);
        }
        Ok(true)
    }
}

/// Reads until there is no more or the batch is full.
fn read_batch<S: std::os::fd::AsRawFd, T>(
    source: &mut AsyncFd<S>,
    cx: &mut Context<'_>,
    read: impl Fn(&mut S) -> io::Result<T>,
) -> Vec<T> {
    let mut batch = Vec::new();
    let _ = poll_read(source, cx, |source| {
        while batch.len() < BATCH {
            // Only a deleted tap fails otherwise, and netlink tells of that.
            batch.push(read(source).map_err(|_| io::ErrorKind::WouldBlock)?);
        }
        Ok(())
    });
    batch
}

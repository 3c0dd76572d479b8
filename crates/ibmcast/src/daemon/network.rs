//! The network edge on the event loop: the tap, netlink's notifications, and the gates' filters.

use std::collections::BTreeMap;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use ibmcast_core::{Destination, IfIndex, Link, Packet};
use ibmcast_net::{
    Bell, ChainWatcher, Error, Filter, Gate, Listings, Netlink, Note, Notification, Progress,
    QdiscWait, Replayed, Replayer, Watcher,
};
use ibmcast_proto::Mgid;
use tokio::io::unix::AsyncFd;

use super::diversion::{Diversion, Inheritance};
use super::leftovers::remove_filters;
use super::readable::{read_batch, register};

/// A leading packet is looked after this often at first, and ever more rarely while it is stuck.
const LEAD_CHECKS: [Duration; 2] = [Duration::from_micros(100), Duration::from_millis(50)];

#[derive(Debug)]
pub(super) enum Input {
    Notes(Vec<Note>, Progress),
    Notifications(Vec<Notification>),
    ReceiversChanged,
}

/// What a try to add an interface's qdisc has brought.
#[derive(Debug)]
pub(super) enum QdiscNews {
    Nothing,
    /// [`Network::attach`] now either works or says why it does not.
    FirstOutcome,
    /// The qdisc is there, after `attach` had failed for the lack of it.
    ObstacleGone,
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
    pub(super) diversion: Diversion,
    watcher: AsyncFd<Watcher>,
    chain_watcher: Option<AsyncFd<ChainWatcher>>,
    /// None where netlink tells of receivers.
    bell: Option<Result<AsyncFd<Bell>, String>>,
    netlink: Netlink,
    replayer: Replayer,
    latest_lead: Instant,
    attachments: BTreeMap<IfIndex, Attachment>,
    qdisc_waits: BTreeMap<IfIndex, QdiscWait>,
}

impl Network {
    pub(super) async fn open() -> anyhow::Result<(Self, Inheritance)> {
        let netlink = Netlink::connect()?;
        let (diversion, left) = Diversion::open(&netlink).await?;
        let mut gate = Gate::load(diversion.tap_index())?;
        let watcher = Watcher::open()?;
        let network = Self {
            bell: match (!watcher.tells_of_receivers()).then(Bell::load) {
                Some(Ok(bell)) => Some(Ok(register(bell)?)),
                Some(Err(error)) => Some(Err(error.to_string())),
                None => None,
            },
            replayer: Replayer::open(&mut gate)?,
            listings: Listings::open()?,
            watcher: register(watcher)?,
            chain_watcher: ChainWatcher::open().map(register).transpose()?,
            latest_lead: Instant::now(),
            attachments: BTreeMap::new(),
            qdisc_waits: BTreeMap::new(),
            gate,
            diversion,
            netlink,
        };
        Ok((network, left))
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
        if let Some(watcher) = &mut self.chain_watcher {
            let news = read_batch(watcher, cx, ChainWatcher::read);
            if !news.is_empty() {
                let heard = news.contains(&true).then_some(Notification::Anything);
                return Poll::Ready(Input::Notifications(heard.into_iter().collect()));
            }
        }
        let notes = self.diversion.poll_notes(cx);
        notes.map_or(Poll::Pending, |(notes, progress)| Poll::Ready(Input::Notes(notes, progress)))
    }

    /// Has the driver's changes of receivers reported at once, where the kernel allows.
    pub(super) fn attach_bell(&mut self) -> Result<(), String> {
        match &mut self.bell {
            Some(Ok(bell)) => bell.get_mut().attach().map_err(|error| error.to_string()),
            Some(Err(reason)) => Err(reason.clone()),
            None => Ok(()),
        }
    }

    /// Whether the driver checks for SendOnlyFullMember, and so may miss it. Linux 5.12 dropped the
    /// check, and so have vendors of older kernels.
    pub(super) fn senders_may_be_full(&mut self) -> bool {
        let system = rustix::system::uname();
        let release = system.release().to_string_lossy();
        let version: Vec<u32> = release.split('.').map_while(|part| part.parse().ok()).collect();
        let bell = self.bell.as_mut().and_then(|bell| bell.as_mut().ok());
        version < vec![5, 12]
            && !bell.is_some_and(|bell| bell.get_mut().finds_no("ib_sa_sendonly_fullmem_support"))
    }

    /// Sees to it that the gate has a tap. True if that had been deleted.
    pub(super) async fn secure_tap(&mut self) -> anyhow::Result<bool> {
        let deleted = self.diversion.secure_tap(&self.netlink).await?;
        if deleted {
            self.gate.maps.divert_to(self.diversion.tap_index())?;
        }
        Ok(deleted)
    }

    pub(super) async fn links(&self) -> Result<Vec<Link>, Error> {
        self.netlink.ipoib_links().await
    }

    pub(super) async fn gc_interval(&self) -> Option<Duration> {
        self.netlink.gc_interval().await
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

    /// Attaches the gate unless it is there, and tests it unless it has been. A wait for the
    /// qdisc is no error until it turns out long.
    pub(super) async fn attach(&mut self, link: &Link) -> Result<(), Error> {
        if !self.is_attached(link.index) {
            let Some(filter) = Filter::attach(link, &mut self.gate, &self.netlink).await? else {
                let wait = self.qdisc_waits.entry(link.index).or_default();
                wait.renew();
                return wait.obstacle().cloned().map_or(Ok(()), Err);
            };
            self.qdisc_waits.remove(&link.index);
            self.attachments.insert(link.index, Attachment { filter, tested: false });
        }
        if let Some(attachment) =
            self.attachments.get_mut(&link.index).filter(|known| link.up && !known.tested)
        {
            self.gate.test(link)?;
            attachment.tested = true;
        }
        Ok(())
    }

    pub(super) fn awaits_qdisc(&self, index: IfIndex) -> bool {
        self.qdisc_waits.contains_key(&index)
    }

    /// The interfaces that wait for their qdisc, and when each is to be tried.
    pub(super) fn qdisc_tries(&self) -> impl Iterator<Item = (IfIndex, Instant)> {
        self.qdisc_waits.iter().map(|(index, wait)| (*index, wait.next_try()))
    }

    /// Takes the wait of this interface one step further. It ends if the `link` is gone.
    pub(super) async fn try_qdisc(&mut self, index: IfIndex, link: Option<&Link>) -> QdiscNews {
        let wait = self.qdisc_waits.remove(&index).filter(|wait| !wait.has_lapsed());
        let Some((mut wait, link)) = wait.zip(link) else {
            return QdiscNews::Nothing;
        };
        let reported = wait.obstacle().is_some();
        let present = wait.try_to_add(link, &self.netlink).await;
        let news = match reported {
            true if present => QdiscNews::ObstacleGone,
            false if present || wait.obstacle().is_some() => QdiscNews::FirstOutcome,
            _ => QdiscNews::Nothing,
        };
        if !present {
            self.qdisc_waits.insert(index, wait);
        }
        news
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

    pub(super) async fn detach(&mut self, index: IfIndex) -> Result<(), Error> {
        self.attachments.remove(&index);
        // The core also takes away a gate that has failed, and then the wait must go on.
        self.qdisc_waits.retain(|other, wait| *other != index || wait.obstacle().is_some());
        Filter::remove(index, &self.netlink).await
    }

    /// Removes every tc filter of ours, also from interfaces that only a killed daemon managed, and
    /// then the gate and the tap.
    pub(super) async fn close(self) -> Result<(), Error> {
        let outcome = remove_filters(&self.netlink).await;
        drop(self.gate);
        self.diversion.close();
        outcome
    }
}

//! The `clsact` qdisc, which a tc filter needs on kernels without tcx.
//!
//! To add or delete it the kernel stops the interface for one RCU grace period, and silently drops
//! whatever is sent meanwhile, unicast included. So it is added only while the interface has no
//! carrier or its traffic pauses, and is never deleted: an empty one does no harm.

use std::io;
use std::time::{Duration, Instant};

use ibmcast_core::{IfIndex, Link, printable};
use netlink_packet_route::RouteNetlinkMessage;
use netlink_packet_route::tc::{TcAttribute, TcHandle, TcMessage};
use netlink_proto::packet_core::{NLM_F_CREATE, NLM_F_EXCL};

use crate::Netlink;
use crate::error::{Error, Step};
use crate::lull::{LullSearch, Traffic};
use crate::netlink::{tc_kind, tc_message};

const ADD: &str = "add the gate";
/// The core asks every minute for a gate that it still wants.
const WANTED_FOR: Duration = Duration::from_secs(90);

/// An interface's wait for its qdisc.
#[derive(Debug)]
pub struct QdiscWait {
    search: LullSearch,
    wanted_until: Instant,
    obstacle: Option<Error>,
}

impl Default for QdiscWait {
    fn default() -> Self {
        let now = Instant::now();
        Self { search: LullSearch::new(now), wanted_until: now + WANTED_FOR, obstacle: None }
    }
}

impl QdiscWait {
    /// Notes that the gate is still wanted.
    pub fn renew(&mut self) {
        self.wanted_until = Instant::now() + WANTED_FOR;
    }

    /// Whether nobody has asked for the gate for a long time.
    pub fn has_lapsed(&self) -> bool {
        self.wanted_until <= Instant::now()
    }

    /// When to call [`Self::try_to_add`], unless the interface changes before.
    pub fn next_try(&self) -> Instant {
        self.search.next_reading()
    }

    /// Why the wait may be long. None in its first moments.
    pub fn obstacle(&self) -> Option<&Error> {
        self.obstacle.as_ref()
    }

    /// Adds the qdisc if that loses nothing. True if it is there, whoever added it.
    pub async fn try_to_add(&mut self, link: &Link, netlink: &Netlink) -> bool {
        self.add_if_safe(link, netlink).await.unwrap_or_else(|error| {
            self.search.rest(Instant::now());
            self.obstacle = Some(error);
            false
        })
    }

    async fn add_if_safe(&mut self, link: &Link, netlink: &Netlink) -> Result<bool, Error> {
        if netlink.hook_qdisc(link.index).await.step(ADD)?.is_some() {
            return Ok(true);
        }
        let sent = netlink.packets_sent(link.index).await.step(ADD)?;
        match sent.map_or(Traffic::Paused, |sent| self.search.note(sent, Instant::now())) {
            Traffic::Unknown => Ok(false),
            Traffic::Busy => Err(too_busy(link)),
            Traffic::Paused => {
                let added = netlink.add_clsact(link.index).await;
                added.step_with_hint(ADD, "; run `modprobe sch_ingress`").map(|()| true)
            }
        }
    }
}

fn too_busy(link: &Link) -> Error {
    let name = printable(&link.name);
    let reason = format!(
        "on this kernel that would drop packets of a busy interface, so it waits for a pause; \
         to add it regardless, run `tc qdisc add dev {name} clsact`"
    );
    Error::new("add the gate yet", reason)
}

impl Netlink {
    async fn qdiscs(&self) -> io::Result<Vec<TcMessage>> {
        let qdisc = |message| match message {
            RouteNetlinkMessage::NewQdisc(qdisc) => Some(qdisc),
            _ => None,
        };
        self.dump(RouteNetlinkMessage::GetQdisc(TcMessage::default()), qdisc).await
    }

    /// The interfaces that have a qdisc which may hold packets back on an idle link.
    pub(crate) async fn shaped(&self) -> io::Result<Vec<IfIndex>> {
        const SHAPERS: [&str; 8] = ["cake", "cbq", "cbs", "hfsc", "htb", "netem", "taprio", "tbf"];
        let qdiscs = self.qdiscs().await?.into_iter();
        let shapers = qdiscs.filter(|qdisc| tc_kind(qdisc).is_some_and(|it| SHAPERS.contains(&it)));
        Ok(shapers.map(|qdisc| IfIndex(qdisc.header.index.cast_unsigned())).collect())
    }

    /// The kind of the qdisc that sits where `clsact` would.
    pub(crate) async fn hook_qdisc(&self, index: IfIndex) -> io::Result<Option<String>> {
        let qdiscs = self.qdiscs().await?;
        let here = |qdisc: &&TcMessage| {
            qdisc.header.index == index.0.cast_signed() && qdisc.header.parent == TcHandle::CLSACT
        };
        Ok(qdiscs.iter().find(here).and_then(tc_kind).map(str::to_owned))
    }

    async fn add_clsact(&self, index: IfIndex) -> io::Result<()> {
        let mut qdisc = tc_message(index, TcHandle::CLSACT);
        qdisc.header.handle = TcHandle::new(0xffff, 0);
        qdisc.attributes.push(TcAttribute::Kind("clsact".into()));
        self.change(RouteNetlinkMessage::NewQdisc(qdisc), NLM_F_CREATE | NLM_F_EXCL).await
    }
}

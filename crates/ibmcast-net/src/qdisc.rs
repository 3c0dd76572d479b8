//! The `clsact` qdisc, which a tc filter needs on kernels without tcx.
//!
//! To add or delete it the kernel stops the interface for one RCU grace period, and silently drops
//! whatever is sent meanwhile, unicast included. So both wait for a gap in the traffic.

use std::io;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use ibmcast_core::IfIndex;
use rtnetlink::packet_core::{NLM_F_CREATE, NLM_F_EXCL};
use rtnetlink::packet_route::RouteNetlinkMessage;
use rtnetlink::packet_route::tc::{TcAttribute, TcHandle, TcMessage};

use crate::Netlink;
use crate::netlink::{tc_kind, tc_message, to_io};

const SAMPLE: Duration = Duration::from_micros(200);
const OBSERVATION: Duration = Duration::from_millis(40);
/// Packets closer together than this leave no gap to rely on.
const GAP: Duration = Duration::from_millis(3);

fn clsact(index: IfIndex) -> TcMessage {
    let mut qdisc = tc_message(index, TcHandle::CLSACT);
    qdisc.header.handle = TcHandle { major: 0xffff, minor: 0 };
    qdisc.attributes.push(TcAttribute::Kind("clsact".into()));
    qdisc
}

impl Netlink {
    /// The kind of the qdisc that sits where `clsact` would.
    pub(crate) async fn hook_qdisc(&self, index: IfIndex) -> io::Result<Option<String>> {
        let qdiscs: Vec<_> =
            self.handle.qdisc().get().execute().try_collect().await.map_err(to_io)?;
        let here = |qdisc: &&TcMessage| {
            qdisc.header.index == index.0.cast_signed() && qdisc.header.parent == TcHandle::CLSACT
        };
        Ok(qdiscs.iter().find(here).and_then(tc_kind).map(str::to_owned))
    }

    /// Adds it, in a gap if there is one: without it there is no gate.
    pub(crate) async fn add_clsact(&self, index: IfIndex) -> io::Result<()> {
        self.await_gap(index).await?;
        self.change(
            RouteNetlinkMessage::NewQueueDiscipline(clsact(index)),
            NLM_F_CREATE | NLM_F_EXCL,
        )
        .await
    }

    /// Deletes it unless that would cost packets; an empty one does no harm. True if it is gone.
    pub(crate) async fn delete_clsact(&self, index: IfIndex) -> io::Result<bool> {
        let safe = self.await_gap(index).await?;
        if safe {
            self.change(RouteNetlinkMessage::DelQueueDiscipline(clsact(index)), 0).await?;
        }
        Ok(safe)
    }

    /// Returns on a quiet interface, or just after a packet of a sparse flow. False if it is busy.
    async fn await_gap(&self, index: IfIndex) -> io::Result<bool> {
        let Some(mut sent) = self.packets_sent(index).await? else {
            return Ok(true);
        };
        let (started, mut latest) = (Instant::now(), None);
        while started.elapsed() < OBSERVATION * if latest.is_some() { 2 } else { 1 } {
            // The runtime's timer is too coarse to come just after a packet.
            std::thread::sleep(SAMPLE);
            let before = std::mem::replace(&mut sent, self.packets_sent(index).await?.unwrap_or(0));
            if sent == before {
                continue;
            }
            let previous = latest.replace(Instant::now());
            if sent != before + 1 || previous.is_some_and(|previous| previous.elapsed() < GAP) {
                return Ok(false);
            }
            if started.elapsed() >= OBSERVATION {
                break;
            }
        }
        Ok(true)
    }
}

//! The gate's tc filter on one interface: putting it there, and leaving things as they were.

use std::io;

use aya::programs::tc::{NlOptions, TcAttachOptions, TcAttachType};
use futures_util::TryStreamExt;
use ibmcast_core::{IfIndex, Link};
use rtnetlink::packet_core::{NLM_F_CREATE, NLM_F_EXCL};
use rtnetlink::packet_route::RouteNetlinkMessage;
use rtnetlink::packet_route::tc::{TcAttribute, TcHandle, TcMessage};

use crate::error::{Error, Step};
use crate::netlink::{tc_message, to_io};
use crate::{Gate, Netlink};

/// The filter's handle tells it from others, and tells the next daemon whose the qdisc is.
const ON_OUR_QDISC: u32 = 0x1b11_0001;
const ON_OTHERS_QDISC: u32 = 0x1b11_0002;
/// Early, so that other filters see a diverted packet once, at its replay. Priority 1 is the one
/// that scripts tend to ask for.
const PRIORITIES: std::ops::RangeFrom<u16> = 2..;

const EGRESS: TcHandle = TcHandle {
    major: 0xffff,
    minor: TcHandle::MIN_EGRESS,
};
const CLSACT: TcHandle = TcHandle {
    major: 0xffff,
    minor: 0,
};

/// The gate's filter on one interface.
#[derive(Debug)]
pub struct Filter {
    index: IfIndex,
}

fn kind(message: &TcMessage) -> Option<&str> {
    message
        .attributes
        .iter()
        .find_map(|attribute| match attribute {
            TcAttribute::Kind(kind) => Some(kind.as_str()),
            _ => None,
        })
}

fn is_ours(filter: &TcMessage) -> bool {
    kind(filter) == Some("bpf")
        && [ON_OUR_QDISC, ON_OTHERS_QDISC].contains(&filter.header.handle.into())
}

fn clsact(index: IfIndex) -> TcMessage {
    let mut qdisc = tc_message(index, TcHandle::CLSACT);
    qdisc.header.handle = CLSACT;
    qdisc.attributes.push(TcAttribute::Kind("clsact".into()));
    qdisc
}

impl Filter {
    /// Attaches the gate, in place of any that a killed daemon left.
    pub async fn attach(link: &Link, gate: &mut Gate, netlink: &Netlink) -> Result<Self, Error> {
        const ATTACH: &str = "attach the gate";
        let filter = Self { index: link.index };
        let inherited = filter.delete_ours(netlink).await.step(ATTACH)?;
        let add = RouteNetlinkMessage::NewQueueDiscipline(clsact(link.index));
        let our_qdisc = match netlink.change(add, NLM_F_CREATE | NLM_F_EXCL).await {
            Ok(()) => true,
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => inherited,
            Err(error) => return Err(error).step_with_hint(ATTACH, "; run `modprobe sch_ingress`"),
        };
        if filter.has_ingress_qdisc(netlink).await.step(ATTACH)? {
            return Err(Error::new(
                ATTACH,
                "the interface has an `ingress` qdisc; replace it with `clsact`",
            ));
        }
        let others = filter.dump(netlink, true).await.step(ATTACH)?;
        let taken = |priority: &u16| {
            others
                .iter()
                .any(|other| other.header.info >> 16 == u32::from(*priority))
        };
        let options = TcAttachOptions::Netlink(NlOptions {
            priority: PRIORITIES
                .into_iter()
                .find(|priority| !taken(priority))
                .unwrap_or_default(),
            handle: if our_qdisc {
                ON_OUR_QDISC
            } else {
                ON_OTHERS_QDISC
            }
            .into(),
            classid: None,
        });
        let program = gate.filter_program()?;
        let attached = program.attach_with_options(&link.name, TcAttachType::Egress, options);
        match attached.and_then(|id| program.take_link(id)) {
            // The filter is found by its handle when it is to go, so aya need not track it.
            Ok(tracked) => std::mem::forget(tracked),
            Err(error) => {
                if our_qdisc {
                    let _ = filter.delete_qdisc_if_empty(netlink).await;
                }
                return Err(error).step_with_hint(ATTACH, "; run `modprobe cls_bpf`");
            }
        }
        Ok(filter)
    }

    /// Whether the filter is still there.
    pub async fn is_present(&self, netlink: &Netlink) -> bool {
        self.dump(netlink, true)
            .await
            .is_ok_and(|filters| filters.iter().any(is_ours))
    }

    /// Removes any filter of ours or of a killed daemon, and the qdisc if it was made for that.
    pub async fn detach(index: IfIndex, netlink: &Netlink) -> Result<(), Error> {
        const DETACH: &str = "remove the gate";
        let filter = Self { index };
        if filter.delete_ours(netlink).await.step(DETACH)? {
            filter.delete_qdisc_if_empty(netlink).await.step(DETACH)?;
        }
        Ok(())
    }

    /// True if a filter that it deleted had made the qdisc.
    async fn delete_ours(&self, netlink: &Netlink) -> io::Result<bool> {
        let mut our_qdisc = false;
        for found in self.dump(netlink, true).await?.into_iter().filter(is_ours) {
            our_qdisc |= u32::from(found.header.handle) == ON_OUR_QDISC;
            let mut filter = tc_message(self.index, EGRESS);
            (filter.header.handle, filter.header.info) = (found.header.handle, found.header.info);
            filter.attributes.push(TcAttribute::Kind("bpf".into()));
            netlink
                .change(RouteNetlinkMessage::DelTrafficFilter(filter), 0)
                .await?;
        }
        Ok(our_qdisc)
    }

    async fn delete_qdisc_if_empty(&self, netlink: &Netlink) -> io::Result<()> {
        if self.dump(netlink, true).await?.is_empty() && self.dump(netlink, false).await?.is_empty()
        {
            netlink
                .change(
                    RouteNetlinkMessage::DelQueueDiscipline(clsact(self.index)),
                    0,
                )
                .await?;
        }
        Ok(())
    }

    /// An `ingress` qdisc sits where `clsact` would, and would run an egress filter on arrivals.
    async fn has_ingress_qdisc(&self, netlink: &Netlink) -> io::Result<bool> {
        let qdiscs: Vec<_> = netlink
            .handle
            .qdisc()
            .get()
            .execute()
            .try_collect()
            .await
            .map_err(to_io)?;
        let here = |qdisc: &&TcMessage| qdisc.header.index == self.index.0.cast_signed();
        Ok(qdiscs
            .iter()
            .filter(here)
            .any(|qdisc| kind(qdisc) == Some("ingress")))
    }

    async fn dump(&self, netlink: &Netlink, egress: bool) -> io::Result<Vec<TcMessage>> {
        let request = netlink
            .handle
            .traffic_filter(self.index.0.cast_signed())
            .get();
        let request = if egress {
            request.egress()
        } else {
            request.ingress()
        };
        request.execute().try_collect().await.map_err(to_io)
    }
}

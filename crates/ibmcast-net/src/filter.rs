//! The gate's place on one interface: putting it there, and taking it away.
//!
//! Since Linux 6.6 that is a tcx link, which disturbs nothing and ends with the daemon. Before, it is
//! a tc filter, which a killed daemon leaves behind, inert.

use std::io;

use aya::programs::links::LinkOrder;
use aya::programs::tc::{NlOptions, SchedClassifierLink, TcAttach, TcAttachType::Egress};
use ibmcast_core::{IfIndex, Link};
use netlink_packet_route::RouteNetlinkMessage;
use netlink_packet_route::tc::{TcAttribute, TcHandle, TcMessage};

use crate::error::{Error, Step};
use crate::netlink::{tc_kind, tc_message};
use crate::{Gate, Netlink};

/// Tells our filter from others.
const HANDLE: u32 = 0x1b11;
/// Early, so that other filters see a diverted packet once, at its replay. Priority 1 is the one
/// that scripts tend to ask for.
const FIRST_PRIORITY: u16 = 2;
const EGRESS: TcHandle = TcHandle::new(0xffff, TcHandle::MIN_EGRESS);

/// The gate's place on one interface.
#[derive(Debug)]
pub struct Filter {
    index: IfIndex,
    tcx: Option<SchedClassifierLink>,
}

fn is_ours(filter: &TcMessage) -> bool {
    tc_kind(filter) == Some("bpf") && u32::from(filter.header.handle) == HANDLE
}

async fn filters(index: IfIndex, netlink: &Netlink) -> io::Result<Vec<TcMessage>> {
    let filter = |message| match message {
        RouteNetlinkMessage::NewFilter(filter) => Some(filter),
        _ => None,
    };
    netlink.dump(RouteNetlinkMessage::GetFilter(tc_message(index, EGRESS)), filter).await
}

impl Filter {
    /// Attaches the gate, in place of any that a killed daemon left. None if that takes a qdisc
    /// which is missing: see [`crate::QdiscWait`].
    pub async fn attach(
        link: &Link,
        gate: &mut Gate,
        netlink: &Netlink,
    ) -> Result<Option<Self>, Error> {
        const ATTACH: &str = "attach the gate";
        let (index, program) = (link.index, gate.filter_program()?);
        let mut attach = |place| {
            let id = program.attach(index.0, place)?;
            program.take_link(id)
        };
        if let Ok(tcx) = attach(TcAttach::Tcx { attach_type: Egress, order: LinkOrder::first() }) {
            return Ok(Some(Self { index, tcx: Some(tcx) }));
        }
        let qdisc = netlink.hook_qdisc(index).await.step(ATTACH)?;
        match qdisc.as_deref() {
            None => return Ok(None),
            Some("clsact") => Self::remove(index, netlink).await?,
            // It would run an egress filter on arrivals.
            Some(_) => {
                return Err(Error::new(
                    ATTACH,
                    "the interface has an `ingress` qdisc; replace it with `clsact`",
                ));
            }
        }
        let others = filters(index, netlink).await.step(ATTACH)?;
        let taken = |priority: &u16| {
            others.iter().any(|other| other.header.info >> 16 == u32::from(*priority))
        };
        let priority =
            (FIRST_PRIORITY..=u16::MAX).find(|priority| !taken(priority)).unwrap_or_default();
        let options = NlOptions { priority, handle: HANDLE.into(), classid: None };
        let tracked = attach(TcAttach::Netlink { parent: Egress.into(), options })
            .step_with_hint(ATTACH, "; run `modprobe cls_bpf`")?;
        // The filter is found by its handle when it is to go, so aya need not track it.
        std::mem::forget(tracked);
        Ok(Some(Self { index, tcx: None }))
    }

    /// Whether it is still there. Nothing that `tc` does touches a tcx link.
    pub async fn is_present(&self, netlink: &Netlink) -> bool {
        self.tcx.is_some()
            || filters(self.index, netlink).await.is_ok_and(|all| all.iter().any(is_ours))
    }

    /// Removes any tc filter of ours or of a killed daemon. A tcx link goes when it is dropped.
    pub async fn remove(index: IfIndex, netlink: &Netlink) -> Result<(), Error> {
        const REMOVE: &str = "remove the gate";
        for found in filters(index, netlink).await.step(REMOVE)?.into_iter().filter(is_ours) {
            let mut filter = tc_message(index, EGRESS);
            (filter.header.handle, filter.header.info) = (found.header.handle, found.header.info);
            filter.attributes.push(TcAttribute::Kind("bpf".into()));
            netlink.change(RouteNetlinkMessage::DelFilter(filter), 0).await.step(REMOVE)?;
        }
        Ok(())
    }
}

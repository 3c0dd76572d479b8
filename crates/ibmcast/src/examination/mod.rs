//! Takes a snapshot of this node. It only reads, and sends the SA nothing but questions.

mod asking;
mod line;
mod on_request;
mod service;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io, thread};

use ibmcast_core::settings::Settings;
use ibmcast_core::{Link, printable};
use ibmcast_diag::cause::NodeFault;
use ibmcast_diag::doctor::{
    Examination, ExaminedInterface, ExaminedPort, LinkState, Report, Scope, diagnose,
};
use ibmcast_net::{GroupLists, Netlink};
use ibmcast_proto::Gid;
use ibmcast_rdma::{Error, Holds, PortName};
use tokio::sync::mpsc;

use crate::control::Call;
use asking::ask;
pub(crate) use on_request::Examiner;
pub(crate) use service::visit_daemon;

/// The SA is asked only from the ports of the interface or bond that the scope names, if it does.
/// Within the `daemon`, the questions go through its own scheduler.
pub(crate) fn examine(
    settings: &Settings,
    scope: Scope<'_>,
    daemon: Option<&mpsc::Sender<Call>>,
) -> anyhow::Result<Examination> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let links = runtime.block_on(async { Netlink::connect()?.ipoib_links().await })?;
    let names = links.iter().map(|link| (link.name.as_str(), link.bond.as_deref()));
    let unmatched = settings.unmatched(names, []).into_iter().map(Into::into).collect();
    let lists = GroupLists::read();
    let mut by_port: BTreeMap<Gid, Vec<ExaminedInterface>> = BTreeMap::new();
    for link in links {
        by_port.entry(link.port).or_default().push(interface(link, &lists, settings));
    }
    let software = if by_port.is_empty() {
        Some(why_no_interface())
    } else {
        Holds::open().err().map(cause_of)
    };
    let mut examination =
        Examination { software: Vec::from_iter(software), ports: Vec::new(), unmatched };
    let mut names = Vec::new();
    for (gid, interfaces) in by_port {
        match PortName::find(gid) {
            Ok(name) => {
                examination.ports.push(port(&name, interfaces));
                names.push(name);
            }
            Err(error) => examination.software.push(cause_of(error)),
        }
    }
    let local =
        examination.local_questions(scope).into_iter().map(|few| scope.local.then_some(few));
    // Side by side, so that several silent ports take no longer than one.
    thread::scope(|threads| {
        for ((port, name), local) in examination.ports.iter_mut().zip(&names).zip(local) {
            if scope.only.is_none_or(|only| {
                port.interfaces.iter().any(|interface| interface.link.answers_to(only))
            }) {
                threads.spawn(move || {
                    let missing = ask(port, name, local, daemon).err().map(cause_of);
                    port.software.extend(missing);
                });
            }
        }
    });
    // A group that was left meanwhile is rightly missing at the SA.
    let lists = GroupLists::read();
    for interface in examination.ports.iter_mut().flat_map(|port| &mut port.interfaces) {
        let index = interface.link.index;
        interface.listed.retain(|&group| lists.link.contains(&(index, group)));
        interface.ip_groups.retain(|&address| lists.ip.contains(&(index, address)));
    }
    Ok(examination)
}

pub(crate) fn judge(examination: &Examination, scope: Scope<'_>) -> Result<Report, String> {
    diagnose(examination, scope).ok_or_else(|| {
        format!("{} is not an IPoIB interface", printable(scope.only.unwrap_or_default()))
    })
}

fn why_no_interface() -> NodeFault {
    if !fs::read_dir("/sys/class/infiniband").is_ok_and(|mut adapters| adapters.next().is_some()) {
        NodeFault::NoAdapter
    } else if !Path::new("/sys/module/ib_ipoib").exists() {
        NodeFault::ModuleMissing("ib_ipoib")
    } else {
        NodeFault::NoInterface
    }
}

fn cause_of(error: Error) -> NodeFault {
    match error {
        Error::Module(module) => NodeFault::ModuleMissing(module),
        Error::Device { reason, .. }
            if reason.kind() == io::ErrorKind::PermissionDenied
                && !nix::unistd::geteuid().is_root() =>
        {
            NodeFault::NotRoot
        }
        Error::Device { path, reason } => NodeFault::DeviceMissing {
            path: path.display().to_string(),
            reason: reason.to_string(),
        },
        Error::Library(library) => NodeFault::LibraryMissing(library),
        Error::Provider(adapter) => NodeFault::ProviderMissing(adapter),
        other => NodeFault::AdapterUnusable(other.to_string()),
    }
}

fn interface(link: Link, lists: &GroupLists, settings: &Settings) -> ExaminedInterface {
    let number = |name| -> Option<u64> {
        fs::read_to_string(format!("/sys/class/net/{}/{name}", link.name)).ok()?.trim().parse().ok()
    };
    ExaminedInterface {
        mtu: number("mtu").and_then(|mtu| mtu.try_into().ok()).unwrap_or(0),
        failed_sends: number("statistics/tx_errors").unwrap_or(0),
        ip_groups: lists
            .ip
            .iter()
            .filter(|(index, _)| *index == link.index)
            .map(|(_, address)| *address)
            .collect(),
        listed: lists
            .link
            .iter()
            .filter(|(index, _)| *index == link.index)
            .map(|(_, group)| *group)
            .collect(),
        settings: settings.for_interface(&link.name, link.bond.as_deref()),
        link,
    }
}

fn port(name: &PortName, interfaces: Vec<ExaminedInterface>) -> ExaminedPort {
    const OTHERS_READ_WRITE: u32 = 0o006;
    let (adapter, number) = name.parts();
    let is_closed = |path: &Path| {
        fs::metadata(path)
            .is_ok_and(|file| file.permissions().mode() & OTHERS_READ_WRITE != OTHERS_READ_WRITE)
    };
    let closed = name.shared_device_files().into_iter().filter(|path| is_closed(path));
    ExaminedPort {
        adapter: adapter.to_owned(),
        number,
        software: closed
            .map(|path| NodeFault::DeviceForRootOnly(path.display().to_string()))
            .collect(),
        state: match name.state().as_str() {
            state if state.contains("ACTIVE") => LinkState::Active,
            state if state.ends_with("DOWN") => LinkState::Down,
            _ => LinkState::Waiting,
        },
        rate: name.rate(),
        mtu: None,
        pkeys: Vec::new(),
        counters: ExaminedPort::ERROR_COUNTERS
            .iter()
            .filter_map(|&(counter, _)| Some((counter, name.counter(counter)?)))
            .collect(),
        answers: None,
        interfaces,
    }
}

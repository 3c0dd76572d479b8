//! The daemon: one thread that carries events to the core and performs its actions.

mod alarm;
mod calls;
mod diversion;
mod fabric;
mod interfaces;
mod leftovers;
mod network;
mod notes;
mod perform;
mod pins;
mod readable;
mod receivers;
mod saved;
mod source;
mod stop;
mod store;
mod supervisor;

use std::collections::{BTreeMap, HashMap};
use std::future::poll_fn;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ibmcast_core::settings::Settings;
use ibmcast_core::{Agent, Destination, Event, IfIndex, InterfaceEvent, Link, PinTerms};
use ibmcast_net::Clock;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use alarm::Alarm;
use fabric::Fabric;
use interfaces::Unmanaged;
pub(crate) use leftovers::remove_leftovers;
use network::Network;
use receivers::Receivers;
use saved::SavedFile;
pub use saved::read_state_file;
pub(crate) use saved::remove_saved_pins;
pub(crate) use source::SettingsSource;
use stop::StopSignals;
use supervisor::Supervisor;

use crate::control::{Listener, Server, Snapshots};
use crate::report::{Attribution, Reporter};

/// Packets that passed the gate's check just before it went still reach the tap within this time.
const STRAGGLERS: Duration = Duration::from_millis(20);
const CALL_BACKLOG: usize = 16;

struct Daemon<'a> {
    agent: Agent,
    network: Network,
    fabric: Fabric,
    reporter: &'a Reporter,
    saved: SavedFile,
    pin_terms: PinTerms,
    started: Clock,
    receivers: Receivers,
    snapshots: Snapshots,
    /// The interfaces that the core has been told of.
    links: BTreeMap<IfIndex, Link>,
    unmanaged: BTreeMap<IfIndex, Unmanaged>,
    /// When to read the interfaces again, with no notification to prompt it.
    resynchronise_at: Option<Instant>,
    senders: HashMap<(IfIndex, Destination), Arc<Attribution>>,
}

/// Runs until SIGTERM or SIGINT.
pub(crate) async fn run(
    settings: Settings,
    source: SettingsSource,
    socket: &Path,
) -> anyhow::Result<()> {
    // One huge page would add a fifth to an idle daemon.
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    let reporter = Reporter::start()?;
    let outcome = serve(settings, source, socket, &reporter).await;
    reporter.finish();
    outcome
}

async fn serve(
    settings: Settings,
    source: SettingsSource,
    socket: &Path,
    reporter: &Reporter,
) -> anyhow::Result<()> {
    let mut stop = pin!(StopSignals::catch()?.first());
    let mut hangup = signal(SignalKind::hangup())?;
    let (network, left) = Network::open().await?;
    let (caller, mut calls) = mpsc::channel(CALL_BACKLOG);
    let server = Server::new(caller.clone(), reporter.changes(), source.clone());
    let _listener = Listener::start(socket, server)?;
    reporter.info(concat!("ibmcast ", env!("CARGO_PKG_VERSION"), " has started"));
    let saved = SavedFile::beside(socket);
    let (inherited, pin_terms) = saved.load(reporter);
    let mut daemon = Daemon {
        agent: Agent::new(settings, inherited, fastrand::u64(..), Instant::now()),
        network,
        fabric: Fabric::default(),
        reporter,
        saved,
        pin_terms,
        started: Clock::monotonic(),
        receivers: Receivers::new(caller.clone()),
        snapshots: Snapshots::default(),
        links: BTreeMap::new(),
        unmanaged: BTreeMap::new(),
        resynchronise_at: None,
        senders: HashMap::new(),
    };
    daemon.resynchronise().await;
    if daemon.links.is_empty() && daemon.unmanaged.is_empty() {
        reporter.info("there is no IPoIB interface; waiting for one (is there an adapter, and is ib_ipoib loaded?)");
    }

    daemon.inherit(left).await;

    let mut alarm = Alarm::new()?;
    return_freed_memory();
    let mut supervisor = Supervisor::ready();
    let (mut stopping, mut exit_at) = (false, None);
    while exit_at.is_none_or(|at| Instant::now() < at) {
        let deadlines = [
            daemon.agent.poll_timeout(),
            daemon.network.next_lead_check(),
            daemon.network.qdisc_tries().map(|(_, at)| at).min(),
            daemon.resynchronise_at,
            daemon.next_pin_end(),
            daemon.receivers.deadline(),
            supervisor.deadline(),
            exit_at,
        ];
        alarm.set(deadlines.into_iter().flatten().min())?;
        tokio::select! {
            input = poll_fn(|cx| daemon.network.poll_input(cx)) => daemon.on_network(input).await,
            inputs = poll_fn(|cx| daemon.fabric.poll_inputs(cx)) => {
                for input in inputs {
                    daemon.on_fabric(input).await;
                }
            }
            Some(call) = calls.recv() => daemon.on_call(call),
            () = tokio::task::yield_now(), if daemon.snapshots.is_building() => daemon.advance_status(),
            () = poll_fn(|cx| alarm.poll_ring(cx)) => {}
            _ = hangup.recv() => source.reload_in_background(caller.clone()),
            () = &mut stop, if !stopping => {
                stopping = true;
                supervisor.stopping();
                reporter.info("stopping: handing over kept packets and leaving groups");
                daemon.agent.handle_shutdown(Instant::now());
            }
        }
        daemon.run_timers().await;
        supervisor.note_turn();
        exit_at =
            daemon.agent.has_stopped().then(|| exit_at.unwrap_or(Instant::now() + STRAGGLERS));
    }
    if let Err(error) = daemon.network.close().await {
        reporter.warn(error);
    }
    Ok(())
}

/// Loading eBPF parses megabytes of the kernel's type information, and glibc would keep the pages.
#[allow(unsafe_code)]
fn return_freed_memory() {
    // SAFETY: it takes no pointer, and touches only memory that is free.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}

impl Daemon<'_> {
    fn tell(&mut self, event: Event) {
        self.agent.handle_event(event, Instant::now());
    }

    fn tell_about(&mut self, index: IfIndex, event: InterfaceEvent) {
        self.tell(Event::Interface(index, event));
    }

    async fn run_timers(&mut self) {
        if self.resynchronise_at.is_some_and(|at| at <= Instant::now()) {
            self.resynchronise().await;
        }
        self.try_due_qdiscs().await;
        self.end_due_pins();
        self.start_due_census();
        self.agent.handle_timeout(Instant::now());
        loop {
            self.perform_actions().await;
            let taken = self.network.taken_leads();
            if taken.is_empty() {
                return;
            }
            for (index, destination) in taken {
                self.tell_about(index, InterfaceEvent::LeadTaken(destination));
            }
        }
    }
}

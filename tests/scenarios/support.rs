//! What many scenarios share.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use ibmcast_lab::*;
use serde_json::Value;

pub(crate) const GROUP: &str = "239.1.2.3";
pub(crate) const GROUP_V6: &str = "ff05::1:3";
pub(crate) const NTP: &str = "224.0.1.1";
pub(crate) const CREATE: &str = "create_sendonly_mcast_groups = 1\n";
pub(crate) const JOIN_EXISTING: &str = "create_sendonly_mcast_groups = 0\n";
pub(crate) const TAP: &str = "_mcast_gate";
pub(crate) const NO_ERRORS: [&str; 0] = [];

pub(crate) fn pin(interface: &str, group: &str, join: &str) -> String {
    format!("[[pin]]\ninterface = \"{interface}\"\ngroup = \"{group}\"\njoin = \"{join}\"\n")
}

pub(crate) fn rule(group: &str, action: &str) -> String {
    format!("[[rule]]\ngroups = [\"{group}\"]\naction = \"{action}\"\n")
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// What a status says of the group with this address or MGID; null if it says nothing.
pub(crate) fn entry_in(status: &Value, group: &str) -> Value {
    let interfaces = items(&status["interfaces"]).iter();
    let mut groups = interfaces.flat_map(|interface| items(&interface["groups"]));
    let found = groups.find(|entry| entry["address"] == group || entry["mgid"] == group);
    found.cloned().unwrap_or_default()
}

pub(crate) fn entry(agent: &Agent, group: &str) -> Value {
    entry_in(&agent.status(), group)
}

/// Waits for a line of the agent's log, and returns it.
#[track_caller]
pub(crate) fn logged(agent: &Agent, text: &str) -> String {
    let find = || agent.log().lines().find(|line| line.contains(text)).map(str::to_owned);
    eventually(secs(10), &format!("the log says `{text}`"), || find().is_some());
    find().unwrap_or_default()
}

/// Runs a command that must succeed, and returns its output.
#[track_caller]
pub(crate) fn succeed(agent: &Agent, arguments: &[&str]) -> String {
    let output = agent.cli(arguments);
    assert!(output.success(), "{arguments:?}: {output:?}");
    output.stdout
}

#[track_caller]
pub(crate) fn reload(agent: &Agent, settings: &str) {
    agent.write_settings(settings);
    succeed(agent, &["reload"]);
}

/// All of `count` datagrams arrive, once each and in order.
#[track_caller]
pub(crate) fn assert_whole(receiver: &Receiver, count: u64) -> Tally {
    receiver.wait_for(count, secs(3));
    sleep(millis(50));
    let tally = receiver.take_tally();
    let got = (tally.received, tally.reordered, tally.duplicates);
    assert_eq!(got, (count, 0, 0), "{tally:?}");
    tally
}

/// Waits until the SA has this JoinState for the adapter; 0 is no membership.
#[track_caller]
pub(crate) fn await_state(lab: &Lab, adapter: usize, mgid: Gid, state: u8, timeout: Duration) {
    let what = format!("adapter {adapter} has JoinState {state} in {mgid}");
    eventually(timeout, &what, || lab.sa.join_state(adapter, mgid) == state);
}

pub(crate) fn sets(lab: &Lab, adapter: usize, mgid: Gid) -> usize {
    lab.wire().of(adapter).about(mgid).messages(Method::Set).len()
}

/// The most of these times that fall within any one `window`.
pub(crate) fn busiest(times: &[Duration], window: Duration) -> usize {
    let within = |(first, start): (usize, &Duration)| {
        times[first..].partition_point(|time| *time < *start + window)
    };
    times.iter().enumerate().map(within).max().unwrap_or(0)
}

/// Runs `work` on a thread that has this user's identity and no privileges.
pub(crate) fn as_user<T: Send>(uid: u32, work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let worker = scope.spawn(|| {
            rustix::thread::set_thread_uid(rustix::thread::Uid::from_raw(uid)).unwrap();
            work()
        });
        worker.join().unwrap()
    })
}

/// Whether the guest's kernel attaches the gate through tcx, where `tc` neither sees nor touches it.
pub(crate) fn has_tcx() -> bool {
    let symbols = std::fs::read("/proc/kallsyms").unwrap();
    String::from_utf8_lossy(&symbols).contains(" tcx_link_attach")
}

/// The policy of 0 is in force on host 1, and a first burst arrives whole.
#[track_caller]
pub(crate) fn assert_in_force(lab: &Lab, number: u8) {
    let (heard, unheard) = (format!("239.90.0.{number}"), format!("239.91.0.{number}"));
    let receiver = lab.host(2).listen(&heard);
    // The kernel alone would deliver 64.
    let usual_delay = lab.fabric.sa_delay();
    lab.fabric.delay_sa(usual_delay.max(millis(50)));
    lab.host(1).send(&unheard).burst(1);
    lab.host(1).send(&heard).burst(500);
    assert_whole(&receiver, 500);
    lab.fabric.delay_sa(usual_delay);
    assert_eq!(lab.sa.group(mgid(&unheard)), None);
}

/// Alice sends a burst from host 1 that is over before its daemon runs again.
pub(crate) fn burst_while_stopped(lab: &Lab, agent: &Agent, group: &str, count: u64) {
    agent.signal(Signal::SIGSTOP);
    lab.host(1).send(group).uid(uid::ALICE).burst(count);
    agent.signal(Signal::SIGCONT);
    sleep(secs(1));
}

/// One user may have 16,000 small packets on their way, less half of the kernel's few.
#[track_caller]
pub(crate) fn assert_is_a_users_room(packets: u64) {
    assert!((15_996..=16_000).contains(&packets), "{packets}");
}

/// A running `watch --json` on host 1.
pub(crate) struct Watch {
    _process: Process,
    file: PathBuf,
}

impl Watch {
    pub(crate) fn start(lab: &Lab, agent: &Agent, arguments: &[&str]) -> Self {
        let file = lab.host(1).directory().join("watched");
        let mut command = agent.command(&["watch", "--json"]);
        let process = Process::spawn(command.args(arguments).stdout(File::create(&file).unwrap()));
        sleep(secs(1));
        Self { _process: process, file }
    }

    /// The codes of the changes so far that have this value for the key.
    pub(crate) fn codes(&self, key: &str, value: &str) -> Vec<Value> {
        sleep(millis(100));
        let text = std::fs::read_to_string(&self.file).unwrap();
        let changes = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        changes.filter(|change| change[key] == value).map(|change| change["code"].clone()).collect()
    }
}

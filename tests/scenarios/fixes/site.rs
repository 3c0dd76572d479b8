//! A fabric on which something goes wrong, mostly at host 1.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use ibmcast_lab::*;

use crate::doctor_support::{PARTITIONS_FILE, restart_sm};

/// The partition that trials define.
pub(super) const PARTITION: u16 = 0x0005;
/// The adapter that no host has.
pub(super) const SPARE: usize = 3;
const BUILT_IN: &str = "Default=0x7fff, ipoib : ALL=full ;\n";

/// What a site has before anything goes wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    /// No partitions.conf, as Debian and RHEL ship OpenSM.
    NoFile,
    /// Other values than OpenSM's own, and groups of its own.
    Fast,
    /// Host 2 is a limited member of the default partition, and host 1 is kept out of another.
    Restricted,
}

impl Start {
    pub(super) const ALL: [Self; 3] = [Self::NoFile, Self::Fast, Self::Restricted];

    /// A file that says what this site has.
    pub(super) fn file(self) -> String {
        match self {
            Self::NoFile => BUILT_IN.into(),
            Self::Fast => "Default=0x7fff, ipoib, rate=7, mtu=5 : ALL=full,\n    mgid=ff12:401b::f08:808, scope=2\n    mgid=ff12:1234::1, Q_Key=0x55\n    NONE ;\n".into(),
            Self::Restricted => format!(
                "Default=0x7fff, ipoib : ALL=full, {0}=limited ;\nclosed=0x21, ipoib, Q_Key=0x21 : SELF=full, {0}=full ;\n",
                guid(2)
            ),
        }
    }
}

pub(super) fn guid(adapter: usize) -> String {
    format!("{:#018x}", port_gid(adapter).to_bits() as u64)
}

/// One thing about the fabric that a fix could change.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fact {
    /// An entry of a port's table, and whether it is the first.
    Member { adapter: usize, pkey: u16, first: bool },
    /// A group, and its values.
    Group { mgid: Gid, pkey: u16, values: String },
}

/// Runs a line of shell when it is dropped, since later scenarios share the guest.
struct Undo(String);

impl Drop for Undo {
    fn drop(&mut self) {
        Output::of(Command::new("sh").args(["-c", &self.0]));
    }
}

pub(super) struct Site {
    /// Receivers, and what has to be undone.
    held: Vec<Box<dyn Any>>,
    agents: BTreeMap<usize, Agent>,
    pub(super) lab: Lab,
    pub(super) start: Start,
    /// The file's text around the part that a trial has marked, and what a person would write there.
    pub(super) marked: Option<[String; 3]>,
    pub(super) qos: bool,
    /// Whether host 0 takes part in `ping`.
    pub(super) peer_pings: bool,
}

impl Site {
    pub(super) fn new(start: Start, links_up: bool) -> Self {
        let builder =
            Lab::builder().hosts(3).spare_adapters(1).partitions(&start.file()).without_sm();
        let lab = if links_up { builder } else { builder.links_down() }.start();
        if start == Start::NoFile {
            fs::remove_file(PARTITIONS_FILE).unwrap();
        }
        lab.sm.start();
        lab.fabric.wait_until_active();
        if links_up {
            lab.wait_for_hosts();
        }
        let (held, agents) = Default::default();
        let site = Self { held, agents, lab, start, marked: None, qos: false, peer_pings: true };
        site.write_settings("");
        site
    }

    pub(super) fn host(&self) -> Host {
        self.lab.host(1)
    }

    /// A line of shell on a host, where `ibmcast` has that host's settings and daemon.
    pub(super) fn shell(&self, host: usize, line: &str) -> Output {
        let host = self.lab.host(host);
        let options = format!(
            "--config {0}/ibmcast.toml --socket {0}/control.sock",
            host.directory().display()
        );
        host.try_run(&format!("alias ibmcast='ibmcast {options}'\n{line}"))
    }

    #[track_caller]
    pub(super) fn run(&self, host: usize, line: &str) -> String {
        let output = self.shell(host, line);
        assert!(output.success(), "{line}: {output:?}");
        output.stdout
    }

    pub(super) fn settings_path(&self) -> PathBuf {
        self.host().directory().join("ibmcast.toml")
    }

    pub(super) fn write_settings(&self, text: &str) {
        fs::write(self.settings_path(), text).unwrap();
    }

    /// The host's daemon, which is started with the settings that it has if it does not run.
    pub(super) fn agent(&mut self, host: usize) -> &mut Agent {
        let host = self.lab.host(host);
        self.agents.entry(host.index()).or_insert_with(|| {
            let settings = fs::read_to_string(host.directory().join("ibmcast.toml"));
            let agent = host.agent_with(&settings.unwrap_or_default()).spawn();
            // Some faults keep it from getting ready.
            eventually(secs(30), "the daemon answers", || agent.cli(&["status"]).success());
            sleep(secs(1));
            agent
        })
    }

    pub(super) fn start_agent(&mut self, settings: &str) {
        self.agents.remove(&1);
        self.write_settings(settings);
        self.agent(1);
    }

    pub(super) fn reload(&self, settings: &str) {
        self.write_settings(settings);
        self.run(1, "ibmcast reload");
    }

    /// Restarts the SM with `text` as its file, in which `«old»` or `«old|new»` marks what a fix replaces.
    pub(super) fn install(&mut self, text: &str) {
        let (before, rest) = text.split_once('«').unwrap_or((text, "»"));
        let (marked, after) = rest.split_once('»').unwrap();
        let (old, new) = marked.split_once('|').unwrap_or((marked, "?"));
        fs::write(PARTITIONS_FILE, [before, old, after].concat()).unwrap();
        self.marked = (before != text).then(|| [before, new, after].map(str::to_owned));
        restart_sm(&self.lab);
        sleep(secs(1));
    }

    /// Like [`Self::install`], with `lines` after what the site has.
    pub(super) fn define(&mut self, lines: &str) {
        self.install(&format!("{}{lines}\n", self.start.file()));
    }

    pub(super) fn add_child(&self) {
        self.host().add_child(PARTITION, ChildBy::IpLink);
        sleep(secs(3));
    }

    pub(super) fn hold(&mut self, what: impl Any) {
        self.held.push(Box::new(what));
    }

    /// Runs a line of shell outside the hosts, and `undo` at [`Self::let_go`].
    pub(super) fn tamper(&mut self, line: &str, undo: &str) {
        self.hold(Undo(undo.into()));
        assert!(Output::of(Command::new("sh").args(["-c", line])).success(), "{line}");
    }

    pub(super) fn let_go(&mut self) {
        self.held.clear();
        sleep(secs(2));
    }

    /// Starts host 1's receiver, or starts it anew.
    pub(super) fn listen(&mut self, group: &str) {
        self.let_go();
        self.hold(self.host().listen(group));
    }

    /// Host 1 or 2 fills so many MLIDs, until the driver leaves its idle groups.
    pub(super) fn fill_table(&self, host: usize, groups: u32) {
        self.lab.host(host).send("239.200.0.0").gap(millis(1)).spray(groups);
        sleep(secs(1));
    }

    /// A join as an old kernel sends it, which leaves no membership behind.
    pub(super) fn try_join(&self, adapter: usize, group: Gid, state: u8) -> u16 {
        let was_member = self.lab.sa.join_state(adapter, group) != 0;
        let status = self.lab.sa.join(adapter, group, state, mask::OLD_KERNEL);
        if status == status::OK && !was_member {
            self.lab.sa.leave(adapter, group, state);
        }
        status
    }

    /// Every port's partitions and every group, other than those that hosts' IP stacks come and go in.
    pub(super) fn facts(&self) -> BTreeSet<Fact> {
        let members = (0..=SPARE).flat_map(|adapter| {
            let table = self.lab.fabric.pkeys(adapter).into_iter().enumerate();
            let used = table.filter(|(_, pkey)| pkey & 0x7fff != 0);
            used.map(move |(index, pkey)| Fact::Member { adapter, pkey, first: index == 0 })
        });
        let is_routine = |mgid: &Gid| match mgid.segments() {
            [_, 0x601b, _, 0, 0, 0, 0, 1 | 2 | 0x16] | [_, 0x401b, _, 0, 0, 0, 0, 1 | 0x16] => true,
            [_, signature, _, 0, 0, 1, high, _] => signature == 0x601b && high >> 8 == 0xff,
            _ => false,
        };
        let groups = self.lab.sa.groups().into_values().filter(|group| !is_routine(&group.mgid));
        let groups = groups.map(|group| {
            let Record { mgid, pkey, qkey, mtu, rate, sl, tclass, flow_label, .. } = group;
            Fact::Group {
                mgid,
                pkey,
                values: format!("{:?}", (qkey, mtu, rate, sl, tclass, flow_label)),
            }
        });
        members.chain(groups).collect()
    }
}

//! One fault, and the judgement of its fix.

use std::collections::BTreeSet;
use std::process::Command;

use ibmcast_diag::cause::catalogue::Source;
use ibmcast_lab::*;
use serde_json::Value;

use super::follow::{alternatives, follow};
use super::site::{Fact, Site, Start};
use crate::doctor_support::{PARTITIONS_FILE, json, restart_sm};
use crate::partitions::{created, predicted};
use crate::support::items;

pub(super) type Action = fn(&mut Site);
/// Runs the command that should show the fault.
pub(super) type Look = fn(&mut Site) -> Value;

/// What a fix is meant to change.
#[derive(Debug, Clone, Copy)]
pub(super) enum Subject {
    Group(Gid),
    /// Those of a partition, with its broadcast group.
    IpGroups(u16),
    /// Those of [`Site::fill_table`].
    Filling,
    Member {
        adapter: usize,
        pkey: u16,
    },
    /// Its members and its groups.
    Partition(u16),
}

impl Subject {
    fn covers(self, fact: &Fact) -> bool {
        let same = |one: u16, other: u16| (one ^ other) & 0x7fff == 0;
        match (self, fact) {
            (Self::Group(group), Fact::Group { mgid, .. }) => group == *mgid,
            (Self::IpGroups(of), Fact::Group { mgid, pkey, .. }) => {
                same(of, *pkey) && matches!(mgid.segments()[1], 0x401b | 0x601b)
            }
            (Self::Filling, Fact::Group { mgid, .. }) => mgid.segments()[6] == 0x0fc8,
            (Self::Member { adapter: of, pkey: within }, Fact::Member { adapter, pkey, .. }) => {
                of == *adapter && same(within, *pkey)
            }
            (Self::Partition(of), Fact::Member { pkey, .. } | Fact::Group { pkey, .. }) => {
                same(of, *pkey)
            }
            _ => false,
        }
    }
}

pub(super) struct Trial {
    code: &'static str,
    provoke: Box<dyn Fn(&mut Site)>,
    look: Look,
    by_hand: Option<Action>,
    /// Where an alternative needs a fault of its own.
    only: Option<usize>,
    subjects: Vec<Subject>,
    /// The fault hides or overturns the fabric's state, so the fix must bring back the earlier one.
    restores: bool,
    /// A fault that this one hides, whose fix is followed too.
    next: Option<&'static str>,
    /// It is part of `make test`, and not only of `make soak`.
    common: bool,
}

impl Trial {
    pub(super) fn new(
        code: &'static str,
        look: Look,
        provoke: impl Fn(&mut Site) + 'static,
    ) -> Self {
        let (provoke, subjects) = (Box::new(provoke), Vec::new());
        Self {
            code,
            provoke,
            look,
            by_hand: None,
            only: None,
            subjects,
            restores: false,
            next: None,
            common: false,
        }
    }

    pub(super) fn by_hand(self, action: Action) -> Self {
        Self { by_hand: Some(action), ..self }
    }

    pub(super) fn only(self, alternative: usize) -> Self {
        Self { only: Some(alternative), ..self }
    }

    pub(super) fn changing(mut self, subject: Subject) -> Self {
        self.subjects.push(subject);
        self
    }

    pub(super) fn restoring(self) -> Self {
        Self { restores: true, ..self }
    }

    pub(super) fn followed_by(self, code: &'static str) -> Self {
        Self { next: Some(code), ..self }
    }

    pub(super) fn common(self) -> Self {
        Self { common: true, ..self }
    }

    pub(super) fn is_common(&self) -> bool {
        self.common
    }

    pub(super) fn covers(&self, code: &str, alternative: usize) -> bool {
        self.code == code && self.only.is_none_or(|only| only == alternative)
    }

    /// Returns how many alternatives the fix has.
    fn run(
        &self,
        site: &mut Site,
        source: Source,
        healthy: &BTreeSet<Fact>,
        alternative: usize,
    ) -> usize {
        println!("{} from {:?}", self.code, site.start);
        (self.provoke)(site);
        let finding = await_finding(site, self.look, self.code);
        let before = if self.restores { healthy.clone() } else { site.facts() };

        let fix = alternatives(&finding);
        follow(
            site,
            fix.get(alternative).unwrap_or_else(|| panic!("no fix: {finding}")),
            self.by_hand,
        );
        if let Some(next) = self.next {
            let finding = await_finding(site, self.look, next);
            follow(site, alternatives(&finding)[0], None);
        }

        let stages: [(&str, Action); 3] = [
            ("at once", |_| {}),
            ("after SIGHUP", |site| site.lab.sm.reload()),
            ("after a restart", |site| restart_sm(&site.lab)),
        ];
        // Mending a file does nothing to the fabric until the SM has read it.
        for (stage, act) in stages.into_iter().skip((source == Source::Partitions).into()) {
            act(site);
            persist(stage, || {
                if let Some(finding) = find(&(self.look)(site), self.code) {
                    return Err(format!("the fault is still there: {finding}"));
                }
                let after = site.facts();
                let changes = before.symmetric_difference(&after);
                let harm: Vec<_> = changes
                    .filter(|fact| !self.subjects.iter().any(|subject| subject.covers(fact)))
                    .collect();
                if harm.is_empty() {
                    Ok(())
                } else {
                    Err(format!("the fix has changed {harm:#x?}"))
                }
            });
        }
        persist("in the end", || check_health(site, source));
        fix.len()
    }
}

/// Files are judged with the hosts' links down, so those trials can share a fabric.
pub(super) fn run_all(source: Source, start: Start, trials: impl Iterator<Item = Trial>) {
    let mut kept = None;
    for trial in trials {
        let mut remaining = trial.only.map_or(0..1, |only| only..only + 1);
        while let Some(alternative) = remaining.next() {
            let (mut site, healthy) = kept.take().unwrap_or_else(|| {
                let site = Site::new(start, source != Source::Partitions);
                let healthy = site.facts();
                (site, healthy)
            });
            let count = trial.run(&mut site, source, &healthy, alternative);
            remaining.end = trial.only.map_or(count, |_| remaining.end);
            kept = (source == Source::Partitions && !site.qos).then_some((site, healthy));
        }
    }
}

/// Waits for `check` to pass. The driver tries a refused join again after at most 16 s.
fn persist<T>(when: &str, mut check: impl FnMut() -> Result<T, String>) -> T {
    let (deadline, mut pause) = (now() + secs(60), secs(1));
    loop {
        sleep(pause);
        match check() {
            Ok(outcome) => return outcome,
            Err(reason) => assert!(now() < deadline, "{when}: {reason}"),
        }
        pause = secs(8).min(pause * 2);
    }
}

fn await_finding(site: &mut Site, look: Look, code: &str) -> Value {
    persist("before the fix", || {
        let seen = look(site);
        find(&seen, code).ok_or_else(|| format!("no {code} in {seen:#}"))
    })
}

/// The part of a command's JSON that has this code and its fix.
fn find(output: &Value, code: &str) -> Option<Value> {
    match output {
        Value::Object(fields) if output["code"] == code => {
            Some(if fields.contains_key("fix") { output } else { &output["groups"][0] }.clone())
        }
        Value::Object(fields) => fields.values().find_map(|field| find(field, code)),
        _ => items(output).iter().find_map(|item| find(item, code)),
    }
}

fn check_health(site: &mut Site, source: Source) -> Result<(), String> {
    let report = if source == Source::Partitions { check(site) } else { doctor(site) };
    if items(&report["findings"]).iter().any(|finding| finding["severity"] != "advice") {
        return Err(format!("the fix has left {:#}", report["findings"]));
    }
    match source {
        Source::Partitions if predicted(&report) != created(&site.lab) => {
            Err("OpenSM has other groups".into())
        }
        Source::Partitions => Ok(()),
        _ if (1..=2).all(|host| site.lab.host(0).ping(site.lab.host(host).ipv4())) => Ok(()),
        _ => Err("the hosts cannot reach each other".into()),
    }
}

pub(super) fn doctor(site: &mut Site) -> Value {
    json(&site.shell(1, "ibmcast doctor --json"))
}

pub(super) fn status(site: &mut Site) -> Value {
    site.agent(1).status()
}

pub(super) fn check(site: &mut Site) -> Value {
    let mut command = Command::new("ibmcast");
    command
        .args(["partitions", "check", "--json", PARTITIONS_FILE])
        .args(site.qos.then_some("--qos"));
    json(&Output::of(&mut command))
}

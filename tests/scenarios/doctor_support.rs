//! What the scenarios of the diagnosing commands share.

use ibmcast_lab::*;
use serde_json::Value;

use crate::support::items;

/// The lab's partitions.conf, where OpenSM reads it.
pub(crate) const PARTITIONS_FILE: &str = "/run/lab/partitions.conf";

/// What `systemctl enable ibmcast` does, and how to undo it.
pub(crate) const ENABLE_UNIT: [&str; 2] = [
    "mkdir -p /etc/systemd/system/rdma-hw.target.wants && cd /etc/systemd/system/rdma-hw.target.wants &&
     ln -s /usr/lib/systemd/system/ibmcast.service",
    "rm -r /etc/systemd",
];

/// Runs `ibmcast` as root on a host that has no daemon.
pub(crate) fn ibmcast(host: Host, arguments: &str) -> Output {
    host.try_run(&format!("ibmcast {arguments}"))
}

#[track_caller]
pub(crate) fn json(output: &Output) -> Value {
    match serde_json::from_str(&output.stdout) {
        Ok(value) => value,
        Err(error) => panic!("not JSON ({error}): {output:?}"),
    }
}

pub(crate) fn with_code(list: &Value, code: &str) -> Option<Value> {
    items(list).iter().find(|item| item["code"] == code).cloned()
}

/// The first text between backticks in a finding's fix that has `word` in it.
#[track_caller]
pub(crate) fn pasted(finding: &Value, word: &str) -> String {
    let fix = finding["fix"].as_str().unwrap_or_default();
    let found = fix.split('`').skip(1).step_by(2).find(|text| text.contains(word));
    found.unwrap_or_else(|| panic!("no `{word}` to paste in {finding}")).to_owned()
}

#[track_caller]
pub(crate) fn assert_says(finding: &Value, phrases: &[&str]) {
    let text = finding["text"].as_str().unwrap_or_default();
    assert!(phrases.iter().all(|phrase| text.contains(phrase)), "{phrases:?} in {finding}");
}

/// Restarts OpenSM, and waits until it has swept the fabric.
pub(crate) fn restart_sm(lab: &Lab) {
    let sweeps = || lab.sm.log().matches("SUBNET UP").count();
    eventually(secs(30), "the first SM is up", || sweeps() > 0);
    let before = sweeps();
    lab.sm.restart();
    eventually(secs(30), "the new SM is up", || sweeps() > before);
}

/// Like [`restart_sm`], with this partitions.conf.
pub(crate) fn restart_with(lab: &Lab, partitions: &str) {
    lab.sm.write_partitions(partitions);
    restart_sm(lab);
}

/// One host's `doctor`, with these options.
pub(crate) struct Doctor(pub(crate) Host, pub(crate) String);

impl Doctor {
    pub(crate) fn on(host: Host) -> Self {
        Self(host, String::new())
    }

    fn run(&self) -> Output {
        ibmcast(self.0, &format!("doctor --json {}", self.1))
    }

    /// The finding, which must be there now, with this rank and the exit status that goes with it.
    #[track_caller]
    pub(crate) fn finds(&self, severity: &str, code: &str) -> Value {
        let output = self.run();
        let finding = with_code(&json(&output)["findings"], code)
            .unwrap_or_else(|| panic!("no {code}: {}", output.stdout));
        assert_eq!(finding["severity"], severity, "{finding}");
        assert_eq!(output.code, Some((severity == "outage").into()), "{}", output.stdout);
        finding
    }

    /// Waits until the finding is gone, and nothing worse than advice is left.
    #[track_caller]
    pub(crate) fn sees_vanish(&self, code: &str) {
        // The driver tries a refused join again after at most 16 s.
        let deadline = now() + secs(40);
        loop {
            sleep(secs(2));
            let output = self.run();
            let is_harmless =
                |finding: &Value| finding["severity"] == "advice" && finding["code"] != code;
            if items(&json(&output)["findings"]).iter().all(is_harmless) {
                return assert!(output.success(), "{output:?}");
            }
            assert!(now() < deadline, "the fix for {code} did not cure: {}", output.stdout);
        }
    }

    /// Runs the finding's own command, and sees the finding go.
    #[track_caller]
    pub(crate) fn cures(&self, finding: &Value, command: &str) {
        self.0.run(&pasted(finding, command));
        self.sees_vanish(finding["code"].as_str().unwrap());
    }
}

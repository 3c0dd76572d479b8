//! Doing what a fix says, to the letter.

use std::fs;
use std::path::Path;

use ibmcast_lab::*;
use serde_json::Value;

use super::site::{Site, guid};
use super::trial::Action;
use crate::doctor_support::{PARTITIONS_FILE, json, restart_sm};
use crate::support::{GROUP, items};

pub(super) fn alternatives(finding: &Value) -> Vec<&str> {
    finding["fix"].as_str().unwrap_or_default().lines().collect()
}

/// Follows one alternative. `by_hand` does what has nothing to paste.
pub(super) fn follow(site: &mut Site, fix: &str, by_hand: Option<Action>) {
    println!("    {fix}");
    let pastes: Vec<_> = fix.split('`').skip(1).step_by(2).collect();
    if pastes.is_empty() {
        match by_hand {
            Some(action) => action(site),
            None => replace_marked(site, None),
        }
    }
    pastes.into_iter().for_each(|text| paste(site, text, fix, by_hand));
    if fix.contains("restart OpenSM") {
        restart_sm(&site.lab);
    } else if fix.contains("send OpenSM SIGHUP") {
        site.lab.sm.reload();
    }
    sleep(secs(1));
}

fn paste(site: &mut Site, text: &str, fix: &str, by_hand: Option<Action>) {
    let has_file = Path::new(PARTITIONS_FILE).exists();
    assert!(has_file || !text.contains("FILE") || fix.contains("/dev/null if it has none"));
    let on = |host: usize| {
        text.replace("FILE", if has_file { PARTITIONS_FILE } else { "/dev/null" })
            .replace("IFACE", &format!("ib{host}"))
            .replace("GROUP", GROUP)
            .replace("GUID", &guid(1))
    };
    match text.split(' ').collect::<Vec<_>>().as_slice() {
        ["ibmcast", "partitions", "suggest", ..] => {
            fs::write(PARTITIONS_FILE, site.run(0, &on(0))).unwrap()
        }
        ["ibmcast", "doctor"] | ["ibmcast", "partitions", "check", _] => {
            let report = json(&site.shell(1, &format!("{} --json", on(1))));
            let mut fixes = items(&report["findings"]).iter().map(alternatives);
            let fix =
                fixes.find(|fix| !fix.is_empty()).unwrap_or_else(|| panic!("no fix: {report}"));
            follow(site, fix.iter().find(|line| line.contains('`')).unwrap_or(&fix[0]), by_hand);
        }
        ["ibmcast", ..] => {
            for host in if fix.contains("on both nodes") { 0..=1 } else { 1..=1 } {
                site.agent(host);
                site.run(host, &on(host));
            }
        }
        ["ip" | "modprobe" | "chmod" | "echo" | "sed", ..] => drop(site.run(1, &on(1))),
        _ if fix.contains(&format!("`{text}` in opensm.conf")) => {
            site.lab.sm.write_options(text);
            site.qos = true;
        }
        _ if fix.contains(&format!("`{text}` as the last file in the settings' conf.d")) => {
            site.agent(1);
            let directory = site.settings_path().with_file_name("conf.d");
            fs::create_dir(&directory).unwrap();
            fs::write(directory.join("zz.toml"), text).unwrap();
            assert!(site.run(1, "ibmcast config check").contains("zz.toml: ok"));
        }
        _ => replace_marked(site, Some(text)),
    }
}

/// Writes what was pasted, or else what the trial has, over the marked part of partitions.conf.
fn replace_marked(site: &mut Site, pasted: Option<&str>) {
    let [before, written, after] =
        site.marked.take().expect("the trial does not say how to follow this");
    let new = match pasted {
        Some(text) if written.contains('?') => written.replace('?', text),
        None if !written.contains('?') => written,
        _ => panic!("the trial must paste the fix's text if it has any, and only then"),
    };
    fs::write(PARTITIONS_FILE, [before, new, after].concat()).unwrap();
}

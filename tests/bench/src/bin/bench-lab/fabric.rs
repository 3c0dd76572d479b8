//! `ibmcast fabric` beside the commands of infiniband-diags that give the same answer.

use std::process::{Command, Stdio};

use ibmcast_bench::*;
use ibmcast_lab::*;

const ADAPTERS: usize = 15;
const GROUPS: usize = 900;

/// How long the commands take one after the other, in milliseconds.
fn timed(commands: &[String]) -> Samples {
    let run = |line: &String| {
        let mut words = line.split(' ');
        let mut command = Command::new(words.next().expect("a program"));
        let status = command.args(words).stdout(Stdio::null()).status();
        assert!(status.expect("the command starts").success(), "{line}");
    };
    Samples::of(3, |_| time(|| commands.iter().for_each(run)))
}

pub(crate) fn beside_the_diagnostics() {
    for (title, tree) in [("one switch", None), ("five switches of 254 ports", Some(Tree::Bare))] {
        heading(
            &format!("{ADAPTERS} ports and {GROUPS} groups of 4, {title}: milliseconds"),
            "infiniband-diags",
        );
        let builder = Lab::builder().hosts(2).spare_adapters(ADAPTERS - 2);
        let lab = tree.into_iter().fold(builder, LabBuilder::tree).mlids(Fabric::MLIDS).start();
        // The switches are written once, at the end.
        lab.fabric.delay_switch_programming(millis(100));
        for number in 0..GROUPS {
            let group = mgid(&format!("239.9.{}.{}", number / 256, number % 256));
            for (member, state) in [1, 1, 1, 8].into_iter().enumerate() {
                assert_eq!(
                    lab.sa.join((number + member) % ADAPTERS, group, state, mask::KERNEL),
                    0
                );
            }
        }
        lab.fabric.delay_switch_programming(millis(0));
        sleep(secs(5));
        std::fs::write("/run/lab/key", "1").expect("writing the key");
        let mlid = lab.sa.group(mgid("239.9.0.7")).expect("a group").mlid;

        let row = |label: &str, theirs: &[String], ours: &str| {
            compare(label, &timed(theirs), &timed(&[format!("ibmcast fabric {ours}")]));
        };
        let keyed = |command: &str| format!("{command} --sa-key-file /run/lab/key");
        let each_port = (0..ADAPTERS).flat_map(|adapter| {
            let all = format!("saquery MCMR --gid {}", port_gid(adapter));
            [format!("{all} --join_state 1"), all]
        });
        let port_by_port: Vec<_> = ["saquery NR".into()].into_iter().chain(each_port).collect();
        let by_name = ["saquery --smkey 1 -m".to_owned()];

        row(
            "groups, key; saquery -g, and MCMR",
            &["saquery -g".into(), "saquery --smkey 1 MCMR".into()],
            &keyed("groups"),
        );
        row(
            "groups GROUP, key; saquery -m MLID",
            &[format!("saquery --smkey 1 -m {mlid:#x}")],
            &keyed("groups 239.9.0.7"),
        );
        row("ports, key; saquery -m", &by_name, &keyed("ports"));
        row("ports, no key; saquery for each port", &port_by_port, "ports");
        row("check, key; dump_fts -M", &["dump_fts -M".into()], &keyed("check"));
        row(
            "check, key; dump_fts -M, and saquery -m",
            &["dump_fts -M".into(), by_name[0].clone()],
            &keyed("check"),
        );
        row(
            "check, no key; dump_fts -M, and each port",
            &[port_by_port, vec!["dump_fts -M".into()]].concat(),
            "check",
        );
    }
}

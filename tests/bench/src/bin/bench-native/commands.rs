//! The commands that read files, on small and large ones.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use ibmcast_bench::*;

use crate::{ibmcast, run};

fn write_log(path: &Path, megabytes: usize, error_percent: u8) {
    let (mut out, mut random) =
        (BufWriter::new(File::create(path).expect("a file")), fastrand::Rng::with_seed(1));
    let (mut written, mut line) = (0, String::new());
    while written < megabytes * 1_000_000 {
        let (second, node, group) = (written / 20_000, random.u32(..500), random.u32(0x101..0x111));
        line.clear();
        let _ = write!(
            line,
            "Jul 23 {:02}:{:02}:{:02} {:06} [ACCF6700] ",
            second / 3600,
            second / 60 % 60,
            second % 60,
            random.u32(..1_000_000)
        );
        let _ = if random.u8(..100) < error_percent {
            writeln!(
                line,
                "0x01 -> mcmr_rcv_join_mgrp: ERR 1B11: Port 0x0002c9030000{node:04x} (node{node} mlx4_0) failed to join non-existing multicast group with MGID ff12:401b:ffff::{group:x}, insufficient components specified for implicit create (comp_mask 0x10083)"
            )
        } else {
            writeln!(
                line,
                "0x02 -> log_notice: Reporting Informational Notice \"GID in service\", GID:fe80::2:c903:0:{node:x}"
            )
        };
        out.write_all(line.as_bytes()).expect("writing");
        written += line.len();
    }
}

fn peak_mebibytes(log: &Path) -> f64 {
    let mut child = ibmcast().arg("explain").arg(log).spawn().expect("ibmcast starts");
    let mut peak = 0.0;
    while child.try_wait().expect("waiting").is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let kibibytes = status.lines().find_map(|line| {
            line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<f64>().ok()
        });
        peak = kibibytes.map_or(peak, |kibibytes| kibibytes / 1024.0);
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    peak
}

pub(crate) fn explain() {
    heading("explain: milliseconds", "");
    let directory = tempfile::tempdir().expect("a directory");
    let log = directory.path().join("opensm.log");
    for (megabytes, trials) in [(10, 9), (1000, 3)] {
        for (kind, error_percent) in [("mostly errors", 95), ("mostly other lines", 5)] {
            write_log(&log, megabytes, error_percent);
            let times = Samples::of(trials, |_| run(ibmcast().arg("explain").arg(&log)));
            figure(&format!("{megabytes} MB, {kind}"), times);
            if megabytes == 1000 {
                figure("  resident MiB, at most", Samples(vec![peak_mebibytes(&log)]));
            }
        }
    }
}

fn rules(count: usize) -> String {
    let rule = |number| {
        format!(
            "[[rule]]\ngroups = [\"239.{}.{}.0/24\"]\naction = \"create\"\n",
            number / 256,
            number % 256
        )
    };
    (0..count).map(rule).collect()
}

fn interfaces(count: usize) -> String {
    let section = |number| {
        format!(
            "[interface.\"ib0.{0:x}\"]\nsl = 1\n[[pin]]\ninterface = \"ib0.{0:x}\"\ngroup = \"239.1.1.1\"\n",
            0x8000 + number
        )
    };
    (0..count).map(section).collect()
}

fn partitions(guids: usize) -> String {
    let members: Vec<_> = (0..guids).map(|number| format!("0x0002c903{number:08x}=full")).collect();
    format!("Default=0x7fff, ipoib : ALL=full ;\nBlue=0x0001, ipoib :\n{} ;\n", members.join(",\n"))
}

pub(crate) fn at_size() {
    type Input = (&'static str, usize, fn(usize) -> String);
    heading("Other commands: milliseconds", "a tenth of the input");
    let directory = tempfile::tempdir().expect("a directory");
    let file = directory.path().join("input");
    let cases: [(&[&str], Input); 6] = [
        (&["config", "check", "--config"], ("rules", 1000, rules)),
        (&["config", "check", "--config"], ("rules", 10_000, rules)),
        (&["config", "show", "ib0", "--config"], ("rules", 1000, rules)),
        (&["config", "check", "--config"], ("interfaces", 100, interfaces)),
        (&["config", "show", "--config"], ("interfaces", 1000, interfaces)),
        (&["partitions", "check"], ("GUIDs", 10_000, partitions)),
    ];
    for (arguments, (what, count, make)) in cases {
        let [small, large] = [count / 10, count].map(|count| {
            fs::write(&file, make(count)).expect("writing");
            Samples::of(9, |_| run(ibmcast().args(arguments).arg(&file)))
        });
        compare(&format!("{}, {count} {what}", arguments[..2].join(" ")), &small, &large);
    }
}

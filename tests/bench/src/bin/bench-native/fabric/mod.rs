//! `ibmcast fabric` on a large fabric. The real command decides, decodes and prints; a model answers.

mod model;

use std::io::{self, Write};
use std::time::{Duration, Instant};

use ::ibmcast::FabricReport;
use ibmcast_bench::*;
use ibmcast_diag::fabric::{Error, Line, Vantage};
use ibmcast_proto::{Gid, Guid, Lid, MAD_LEN, PKey};

use model::{GROUPS, Model, PORTS};

/// Keeps the model's time and the pauses apart from the command's.
struct Timed<'a> {
    model: &'a Model,
    in_model: Duration,
    paused: Duration,
    questions: usize,
    smps: usize,
}

impl Timed<'_> {
    fn answer(&mut self, answer: impl FnOnce(&Model) -> Vec<u8>) -> Vec<u8> {
        let started = Instant::now();
        let mad = answer(self.model);
        self.in_model += started.elapsed();
        mad
    }
}

impl Line for Timed<'_> {
    fn ask_sa(&mut self, request: [u8; MAD_LEN]) -> Result<Option<Vec<u8>>, Error> {
        self.questions += 1;
        Ok(Some(self.answer(|model| model.sa(&request))))
    }

    fn ask_switches(
        &mut self,
        requests: &mut dyn Iterator<Item = (Lid, [u8; MAD_LEN])>,
        take: &mut dyn FnMut(usize, Vec<u8>),
    ) -> Result<(), String> {
        for (number, (lid, request)) in requests.enumerate() {
            self.smps += 1;
            take(number, self.answer(|model| model.switch(lid, &request)));
        }
        Ok(())
    }

    fn pause(&mut self, time: Duration) {
        self.paused += time;
    }

    fn clock(&self) -> Duration {
        self.paused
    }

    fn progress(&mut self, _: usize, _: usize) {}
}

fn peak_memory_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("our own status");
    let peak = status.lines().find_map(|line| line.strip_circumfix("VmHWM:", "kB"));
    peak.expect("a peak").trim().parse::<f64>().expect("a number") / 1024.0
}

pub(crate) fn at_size() {
    let sound = Model::new(true);
    let title = format!("{PORTS} ports, {GROUPS} groups, {} members", sound.memberships());
    heading(&format!("{title}: milliseconds of our own, without system calls"), "");
    let unwritten = Model::new(false);
    let (groups, check) =
        (FabricReport::Groups { group: None }, FabricReport::Check { group: None });
    let cases = [
        ("groups", groups, false, &sound),
        ("groups --json", groups, true, &sound),
        ("ports", FabricReport::Ports, false, &sound),
        ("check", check, false, &sound),
        ("check --json, all tables empty", check, true, &unwritten),
    ];
    for (label, report, json, model) in cases {
        // Forgets the peak so far.
        std::fs::write("/proc/self/clear_refs", "5").expect("resetting the peak");
        for key in ["1".parse().ok(), None] {
            let gid = Gid::from_octets([0; 16]).with_guid(Guid(1));
            let vantage = Vantage { name: "model".into(), gid, pkeys: vec![PKey(0xffff)], key };
            let mut asked = String::new();
            let own = Samples::of(5, |_| {
                let mut line = Timed {
                    model,
                    in_model: Duration::ZERO,
                    paused: Duration::ZERO,
                    questions: 0,
                    smps: 0,
                };
                let out: &mut dyn Write = &mut io::BufWriter::new(io::sink());
                let whole = time(|| {
                    let is_fine = report.write(&mut line, &vantage, json, out).expect("a report");
                    assert_eq!(is_fine, std::ptr::eq(model, &sound));
                });
                asked = format!(
                    "{} questions, {} SMPs, {:.0?} of pauses",
                    line.questions, line.smps, line.paused
                );
                whole - ms(line.in_model)
            });
            figure(
                &format!("{label}, {}", key.map_or("no key", |_| "key")),
                format!("{own:<28}{asked}"),
            );
        }
        figure("  peak memory in MiB, the models' included", format!("{:.0}", peak_memory_mib()));
    }
}

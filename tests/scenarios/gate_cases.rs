//! The gate's table of cases, through the kernel's verifier and test runner.

use std::time::{Duration, Instant};

use aya::programs::{TestRun, TestRunOptions};
use ibmcast_lab::*;
use ibmcast_net::{Gate, GateMaps, Netlink, Spool, Tap};
use ibmcast_simulation::gate::Judgement;
use ibmcast_simulation::gate::cases::{Runner, play_all};

struct InKernel<'a> {
    gate: Gate,
    tap: &'a Tap,
    spool: Spool,
}

impl Runner for InKernel<'_> {
    fn maps(&mut self) -> &mut GateMaps {
        &mut self.gate.maps
    }

    fn wait(&mut self, time: Duration) -> Instant {
        sleep(time);
        Instant::now()
    }

    fn judge(&mut self, frame: Vec<u8>) -> Judgement {
        let mut after = frame.clone();
        let (data_in, data_out) = (Some(&frame[..]), Some(&mut after[..]));
        let options = TestRunOptions { data_in, data_out, repeat: 1, ..TestRunOptions::default() };
        let outcome = self.gate.filter_program().unwrap().test_run(options).unwrap();
        let copied = std::iter::from_fn(|| self.tap.read(&mut self.spool).ok()).collect();
        Judgement::new(copied, outcome.return_value.cast_signed(), &after)
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn every_case_holds_in_the_kernel() {
    let lab = Lab::builder().hosts(1).without_adapters().start();
    lab.host(0).enter(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let tap = runtime.block_on(async { Tap::create(&Netlink::connect()?).await }).unwrap();

        play_all(|| InKernel {
            gate: Gate::load(tap.index()).unwrap(),
            tap: &tap,
            spool: Spool::open(None).unwrap().0,
        });
    });
}

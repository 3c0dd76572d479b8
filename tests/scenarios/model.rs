//! The simulation's models behave as the real kernel and the real OpenSM do.

use std::collections::BTreeMap;
use std::time::Duration;

use ibmcast_lab::*;
use ibmcast_simulation::Step::{self, *};
use ibmcast_simulation::node::{self, address};
use ibmcast_simulation::{FULL, SENDONLY, Sm, World};

#[test]
#[ignore = "needs the lab: make test"]
fn the_sa_answers_random_joins_and_leaves_as_its_model_does() {
    let lab = Lab::start();
    let (mut model, mut random) = (Sm::new(1024), fastrand::Rng::with_seed(1));
    for step in 0..400 {
        let number = step / 20;
        let (real, modelled) = (mgid(&address(number).to_string()), node::mgid(number));
        let (port, bits) =
            (random.usize(1..3), [FULL, SENDONLY, FULL | SENDONLY][random.usize(..3)]);

        let agree = if random.u8(..3) == 0 {
            model.set(port, modelled, bits, None).is_ok()
                == (lab.sa.join(port, real, bits, mask::KERNEL) == status::OK)
        } else {
            model.delete(port, modelled, bits) == (lab.sa.leave(port, real, bits) == status::OK)
        };

        assert!(agree, "step {step}");
        assert_eq!(lab.sa.group(real).is_some(), model.mlid(modelled).is_some(), "step {step}");
        assert_eq!(
            [1, 2].map(|port| lab.sa.join_state(port, real)),
            [1, 2].map(|port| model.join_state(port, modelled))
        );
    }
    assert!(model.leaks > 0, "the draw never reached OpenSM's quirk");
}

/// Plays the steps in the lab and in the model, and compares records and deliveries after each.
fn compare(steps: &[Step]) {
    let (lab, mut world) = (Lab::start(), World::new(1, 1024));
    let name = |group: u32| address(group).to_string();
    let (mut local, mut remote, mut agent) = (BTreeMap::new(), BTreeMap::new(), None);
    for step in steps {
        match *step {
            Wait(time) => sleep(time),
            Send { group, count, gap } => {
                _ = lab.host(1).send(&name(group)).gap(gap).burst(count.into())
            }
            Listen(group) => _ = local.insert(group, lab.host(1).listen(&name(group))),
            Unlisten(group) => _ = local.remove(&group),
            RemoteListen(group) => _ = remote.insert(group, lab.host(2).listen(&name(group))),
            LoseRecord(group) => {
                _ = lab.sa.leave(1, mgid(&name(group)), lab.sa.join_state(1, mgid(&name(group))))
            }
            RestartSm => lab.sm.restart(),
            SaDelay(delay) => lab.fabric.delay_sa(delay),
            Settings(ref text) => agent = Some(lab.host(1).agent(text)),
            Kill => agent.take().unwrap().kill(),
            _ => unreachable!("{step:?}"),
        }
        sleep(secs(3));
        world.apply(step).run_for(secs(3));

        let real = [1, 2].map(|group| lab.sa.join_state(1, mgid(&name(group))));
        assert_eq!(real, [1, 2].map(|group| world.join_state(group)), "after {step:?}");
        let delivered: u64 = remote.values().map(|receiver| receiver.tally().received).sum();
        assert_eq!(delivered, world.ledger.delivered() as u64, "after {step:?}");
    }
}

fn burst(group: u32) -> Step {
    Send { group, count: 200, gap: Duration::ZERO }
}

#[test]
#[ignore = "needs the lab: make test"]
fn the_kernel_alone_behaves_as_its_model_does() {
    let start = || [RemoteListen(1), SaDelay(millis(50)), burst(1), burst(1)].to_vec();
    compare(
        &[start(), vec![Listen(1), burst(1), Unlisten(1), burst(1), Wait(secs(100)), burst(2)]]
            .concat(),
    );
    compare(
        &[start(), vec![Listen(2), LoseRecord(1), burst(1), LoseRecord(2), RestartSm, burst(1)]]
            .concat(),
    );
}

#[test]
#[ignore = "needs the lab: make test"]
fn the_kernel_with_the_daemon_behaves_as_its_model_does() {
    let start = |settings: &str| {
        [Settings(settings.into()), RemoteListen(1), SaDelay(millis(50)), burst(1), burst(2)]
            .to_vec()
    };
    compare(
        &[
            start(""),
            vec![Wait(secs(100)), Listen(2), Unlisten(2), burst(1), Kill, Wait(secs(100))],
        ]
        .concat(),
    );
    compare(
        &[
            start("create_sendonly_mcast_groups = 0"),
            vec![RemoteListen(2), burst(2), LoseRecord(1), Wait(secs(280)), burst(1)],
        ]
        .concat(),
    );
}

//! Every fix that the product can print, applied as it is printed.
//!
//! A [`Trial`] provokes a fault on a site, and follows each alternative of its fix in turn. The fault
//! must end, and all else stay as it was: at once, after SIGHUP, and after a restart of the SM.

mod daemon;
mod doctor;
mod fabric;
mod follow;
mod logs;
mod partitions;
mod ping;
mod site;
mod trial;

use ibmcast_diag::cause::catalogue::{Source, examples};

use site::Start;
use trial::Trial;

fn trials(source: Source) -> Vec<Trial> {
    match source {
        Source::Daemon => daemon::trials(),
        Source::Doctor => doctor::trials(),
        Source::Log => logs::trials(),
        Source::Partitions => partitions::trials(),
        Source::Ping => ping::trials(),
        Source::Fabric => fabric::trials(),
    }
}

#[test]
fn every_fix_has_a_trial() {
    let mut untried = Vec::new();
    for (source, example) in examples() {
        let trials = trials(source);
        for (alternative, _) in example.fix.iter().flat_map(|fix| fix.lines()).enumerate() {
            if !trials.iter().any(|trial| trial.covers(&example.code, alternative)) {
                untried.push((source, example.code.clone(), alternative));
            }
        }
    }
    assert_eq!(untried, []);
}

#[test]
#[ignore = "needs the lab: make test"]
fn the_commonest_fixes_do_no_harm() {
    for source in [Source::Log, Source::Daemon, Source::Doctor, Source::Partitions] {
        for start in Start::ALL {
            trial::run_all(source, start, trials(source).into_iter().filter(Trial::is_common));
        }
    }
}

/// Every trial from every starting point.
mod soak {
    macro_rules! from {
        ($module:ident, $start:ident) => {
            mod $module {
                from!($start: daemon Daemon, doctor Doctor, explain Log, check Partitions, ping Ping, fabric Fabric);
            }
        };
        ($start:ident: $($name:ident $source:ident),*) => {$(
            #[test]
            #[ignore = "needs the lab: make soak"]
            fn $name() {
                use crate::fixes::{Source, Start, trial, trials};
                trial::run_all(Source::$source, Start::$start, trials(Source::$source).into_iter());
            }
        )*};
    }

    from!(no_file, NoFile);
    from!(fast, Fast);
    from!(restricted, Restricted);
}

//! The port that `fabric` asks from, and its sign of life on a terminal.

use std::io::{self, IsTerminal, Write};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::bail;
use ibmcast_core::printable;
use ibmcast_diag::fabric::{Error, Line, Vantage};
use ibmcast_proto::{Lid, MAD_LEN, SaKey};
use ibmcast_rdma::{Exchange, PortAddress, PortName};

use crate::exit::Exit;

/// A survey that is over sooner shows no progress.
const PROGRESS_EVERY: Duration = Duration::from_millis(250);

pub(super) struct PortLine {
    name: PortName,
    port: PortAddress,
    sa: Exchange,
    /// Opened when first needed, since not every port can.
    switches: Option<Exchange>,
    started: Instant,
    progress: Progress,
}

fn choose(wanted: Option<&str>) -> anyhow::Result<PortName> {
    let all = PortName::all();
    let is_wanted =
        |port: &&PortName| wanted.is_none_or(|it| it == port.parts().0 || it == port.to_string());
    if let Some(port) = all.iter().filter(is_wanted).find(|port| port.reaches_an_sa()) {
        return Ok(port.clone());
    }
    match wanted.map(printable) {
        Some(wanted) if !all.iter().any(|port| is_wanted(&port)) => {
            let names: Vec<_> = all.iter().map(ToString::to_string).collect();
            bail!("this node has no port {wanted}; its ports are: {}", names.join(", "))
        }
        Some(wanted) => {
            bail!(Exit::Problem.because(format!("{wanted} is not an active InfiniBand port")))
        }
        None => bail!(
            Exit::Problem
                .because("this node has no active InfiniBand port; `ibmcast doctor` says why")
        ),
    }
}

pub(super) fn open(
    wanted: Option<&str>,
    key: Option<SaKey>,
) -> anyhow::Result<(PortLine, Vantage)> {
    let name = choose(wanted)?;
    let unusable = |error| Exit::Problem.because(error);
    let port = name.address().map_err(unusable)?;
    let sa = Exchange::with_sa(&name, &port).map_err(unusable)?;
    let vantage = Vantage { name: name.to_string(), gid: port.gid, pkeys: port.pkeys.clone(), key };
    let started = Instant::now();
    let progress = Progress { wanted: io::stderr().is_terminal(), last: started, shown: 0 };
    Ok((PortLine { name, port, sa, switches: None, started, progress }, vantage))
}

impl Line for PortLine {
    fn ask_sa(&mut self, request: [u8; MAD_LEN]) -> Result<Option<Vec<u8>>, Error> {
        let mut answer = None;
        self.sa
            .ask([(self.port.sm_lid, request)], |_, mad| answer = Some(mad))
            .map_err(|error| Error::Port(error.to_string()))?;
        Ok(answer)
    }

    fn ask_switches(
        &mut self,
        requests: &mut dyn Iterator<Item = (Lid, [u8; MAD_LEN])>,
        take: &mut dyn FnMut(usize, Vec<u8>),
    ) -> Result<(), String> {
        let switches = match &mut self.switches {
            Some(switches) => switches,
            none => none.insert(
                Exchange::with_switches(&self.name, &self.port).map_err(|it| it.to_string())?,
            ),
        };
        switches.ask(requests, take).map_err(|error| error.to_string())
    }

    fn pause(&mut self, time: Duration) {
        thread::sleep(time);
    }

    fn clock(&self) -> Duration {
        self.started.elapsed()
    }

    fn progress(&mut self, done: usize, total: usize) {
        if done == total {
            self.progress.clear();
        } else if self.progress.wanted && self.progress.last.elapsed() >= PROGRESS_EVERY {
            self.progress.show(&format!("asking the SA about port {} of {total}", done + 1));
        }
    }
}

/// One line of standard error, written over and over.
struct Progress {
    wanted: bool,
    last: Instant,
    /// Its length.
    shown: usize,
}

impl Progress {
    fn show(&mut self, text: &str) {
        let _ = write!(io::stderr(), "\r{text}");
        (self.last, self.shown) = (Instant::now(), text.len());
    }

    fn clear(&mut self) {
        if self.shown > 0 {
            let _ = write!(io::stderr(), "\r{:1$}\r", "", std::mem::take(&mut self.shown));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}

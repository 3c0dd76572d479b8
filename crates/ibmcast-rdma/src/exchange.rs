//! Questions that a command waits for. The kernel repeats them, and returns those that stay unanswered.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use ibmcast_proto::{Lid, MAD_LEN, transaction_of, with_transaction};

use crate::umad::{Class, Patience, Route, Umad};
use crate::{Error, PortAddress, PortName};

/// A table of megabytes must have arrived whole within one try.
const FOR_THE_SA: Patience = Patience { each_try_ms: 3000, retries: 2 };
const FOR_A_SWITCH: Patience = Patience { each_try_ms: 300, retries: 2 };
/// A switch drops the SMPs that it has no room for. This many are OpenSM's default.
const SMPS_AT_ONCE: usize = 4;

/// A blocking line from one port to the SA, or to the switches.
#[derive(Debug)]
pub struct Exchange {
    umad: Umad,
    route: Route,
    patience: Patience,
    at_once: usize,
    last_transaction: u32,
}

impl Exchange {
    /// Asks one question at a time, since OpenSM takes no join while it answers any.
    pub fn with_sa(name: &PortName, port: &PortAddress) -> Result<Self, Error> {
        let route = Route::to_sa(port.gid, port.sm_lid, port.sm_sl, &port.pkeys);
        Ok(Self::new(Umad::open(name, Class::SA)?, route, FOR_THE_SA, 1))
    }

    /// Needs queue pair 0, which a virtual function lacks and a ConnectX-8 has on a second device.
    pub fn with_switches(name: &PortName, port: &PortAddress) -> Result<Self, Error> {
        let open = |name: &PortName| Umad::open(name, Class::SMP);
        let twin = || PortName::with_guid_of(port.gid).find_map(|twin| open(&twin).ok());
        let umad = open(name).or_else(|error| twin().ok_or(error))?;
        let route = Route { lid: Lid(0), sl: 0, pkey_index: 0, gid: None };
        Ok(Self::new(umad, route, FOR_A_SWITCH, SMPS_AT_ONCE))
    }

    fn new(umad: Umad, route: Route, patience: Patience, at_once: usize) -> Self {
        Self { umad, route, patience, at_once, last_transaction: 0 }
    }

    /// Sends each request to its LID, and gives `take` its number and its answer if one comes.
    pub fn ask(
        &mut self,
        requests: impl IntoIterator<Item = (Lid, [u8; MAD_LEN])>,
        mut take: impl FnMut(usize, Vec<u8>),
    ) -> io::Result<()> {
        let mut requests = requests.into_iter().enumerate();
        let mut open = HashMap::new();
        loop {
            for (number, (lid, mad)) in requests.by_ref().take(self.at_once - open.len()) {
                self.last_transaction = self.last_transaction.wrapping_add(1);
                let mad = with_transaction(mad, self.last_transaction);
                self.umad.send(Route { lid, ..self.route }, &mad, self.patience)?;
                open.insert(self.last_transaction, (number, lid));
            }
            if open.is_empty() {
                return Ok(());
            }
            let received = match self.umad.receive() {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.umad.wait(Duration::from_secs(60));
                    continue;
                }
                other => other?,
            };
            let asked = transaction_of(&received.mad).and_then(|id| open.remove(&id));
            if let Some((number, _)) = asked.filter(|(_, lid)| received.from == Some(*lid)) {
                take(number, received.mad);
            }
        }
    }
}

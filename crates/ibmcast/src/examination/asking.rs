//! Every question that an examination puts to the SA.

use std::thread;
use std::time::Duration;

use ibmcast_diag::doctor::{Answers, ExaminedPort, LinkState};
use ibmcast_proto::Request;
use ibmcast_rdma::{Error, PortName, PortWatcher, SaClient};
use tokio::sync::mpsc;

use super::line::Line;
use crate::control::Call;

/// For each of the two rounds of questions.
pub(super) const SA_PATIENCE: Duration = Duration::from_millis(2500);
/// Too short for any question to be asked twice.
const LOCAL_PATIENCE: Duration = Duration::from_millis(700);
/// A join that was on its way at the first round is over by the second.
const JOIN_TIME: Duration = Duration::from_millis(300);

/// A local examination gives the port's few questions, and each is sent once.
pub(super) fn ask(
    port: &mut ExaminedPort,
    name: &PortName,
    local: Option<Vec<Request>>,
    daemon: Option<&mpsc::Sender<Call>>,
) -> Result<(), Error> {
    let details = PortWatcher::open(name)?.query()?;
    port.mtu = Some(details.state.mtu);
    port.pkeys.clone_from(&details.state.pkeys);
    let lid = details.state.lid;
    let mut sa = Line::new(SaClient::open(name)?, details, daemon);
    if port.state != LinkState::Active {
        return Ok(());
    }
    if let Some(questions) = local {
        port.answers =
            (!questions.is_empty()).then(|| Answers(sa.ask_all(questions, LOCAL_PATIENCE)));
        return Ok(());
    }
    let mut answers = Answers(sa.ask_all(port.first_questions(lid), SA_PATIENCE));
    let further = port.further_questions(&answers);
    if further.iter().any(|question| matches!(question, Request::Membership(_))) {
        thread::sleep(JOIN_TIME);
    }
    answers.0.extend(sa.ask_all(further, SA_PATIENCE));
    port.answers = Some(answers);
    Ok(())
}

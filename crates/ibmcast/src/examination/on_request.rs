//! The daemon's side of `doctor` for users who may not ask the SA themselves.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ibmcast_diag::doctor::{Examination, Scope};
use ibmcast_proto::{Gid, Request};
use tokio::sync::{Mutex, mpsc};

use super::asking::SA_PATIENCE;
use super::line::Round;
use super::{examine, judge};
use crate::control::{Call, Response};
use crate::daemon::SettingsSource;

/// A snapshot serves everyone for this long, so that no user can make the node flood the SA.
const SHELF_LIFE: Duration = Duration::from_secs(30);

/// Examines the node off the event loop, once at a time.
#[derive(Debug, Default)]
pub(crate) struct Examiner {
    latest: Arc<Mutex<Option<(Instant, Examination)>>>,
}

impl Examiner {
    /// Returns when the core has had the SA's table of the port's memberships, or will not get it.
    pub(crate) async fn audit(&self, port: Gid, daemon: mpsc::Sender<Call>) -> Response {
        // A port passes its replies on to one inquirer at a time.
        let _turn = self.latest.lock().await;
        let mut round = Round::new(vec![Request::Memberships], SA_PATIENCE);
        let _ = tokio::task::spawn_blocking(move || round.ask_daemon(&daemon, port)).await;
        Response::End
    }

    pub(crate) async fn answer(
        &self,
        only: Option<String>,
        source: &SettingsSource,
        daemon: mpsc::Sender<Call>,
    ) -> Response {
        let mut latest = Arc::clone(&self.latest).lock_owned().await;
        let source = source.clone();
        let examining = tokio::task::spawn_blocking(move || -> anyhow::Result<Response> {
            let (_, examination) =
                match latest.take().filter(|(taken, _)| taken.elapsed() < SHELF_LIFE) {
                    Some(fresh) => latest.insert(fresh),
                    None => {
                        // Not the files: they may hold what `status` does not show.
                        let examination =
                            examine(&source.in_force(), Scope::default(), Some(&daemon))?;
                        latest.insert((Instant::now(), examination))
                    }
                };
            let scope = Scope { only: only.as_deref(), local: false, public: true };
            Ok(judge(examination, scope).map_or_else(Response::Refused, Response::Report))
        });
        let outcome = examining.await.unwrap_or_else(|error| Err(error.into()));
        outcome.unwrap_or_else(|error| Response::Failed(format!("{error:#}")))
    }
}

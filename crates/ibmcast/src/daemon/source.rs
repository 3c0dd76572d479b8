//! Where the daemon's settings come from, at start and at every reload.

use std::path::PathBuf;
use std::sync::Arc;

use ibmcast_core::settings::{Override, Settings};
use tokio::sync::{mpsc, oneshot, watch};

use crate::control::Call;
use crate::settings_files;

#[derive(Debug, Clone)]
pub(crate) struct SettingsSource {
    path: Option<PathBuf>,
    overrides: Vec<Override>,
    latest: watch::Sender<Latest>,
}

#[derive(Debug, Default)]
struct Latest {
    in_force: Arc<Settings>,
    /// Why the files were refused since.
    failure: Option<String>,
}

impl SettingsSource {
    pub(crate) fn new(path: Option<PathBuf>, overrides: Vec<Override>) -> Self {
        Self { path, overrides, latest: watch::Sender::default() }
    }

    /// Reads the settings that are to be in force from now on.
    pub(crate) fn load(&self) -> anyhow::Result<Settings> {
        let loaded = settings_files::load(self.path.as_deref(), &self.overrides);
        self.latest.send_modify(|latest| match &loaded {
            Ok(settings) => {
                *latest = Latest { in_force: Arc::new(settings.clone()), failure: None }
            }
            Err(error) => latest.failure = Some(format!("{error:#}")),
        });
        loaded
    }

    pub(crate) fn in_force(&self) -> Arc<Settings> {
        Arc::clone(&self.latest.borrow().in_force)
    }

    /// Why the last reload failed, if it did. This may quote the files.
    pub(crate) fn failure(&self) -> Option<String> {
        self.latest.borrow().failure.clone()
    }

    /// Reads the files off the event loop, since they may be on a slow file system.
    pub(crate) async fn reload(&self) -> Result<Settings, String> {
        let source = self.clone();
        let loading = tokio::task::spawn_blocking(move || {
            source.load().map_err(|error| {
                let reason =
                    format!("not reloaded, so the running settings stay in force: {error:#}");
                tracing::error!("{reason}");
                reason
            })
        });
        loading.await.map_err(|error| error.to_string())?
    }

    pub(super) fn reload_in_background(&self, calls: mpsc::Sender<Call>) {
        let source = self.clone();
        tokio::spawn(async move {
            if let Ok(settings) = source.reload().await {
                let _ = calls.send(Call::Reload(Box::new(settings), oneshot::channel().0)).await;
            }
        });
    }
}

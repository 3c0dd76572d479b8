//! Where the daemon's settings come from, at start and at every reload.

use std::path::PathBuf;

use ibmcast_core::settings::{Override, Settings};
use tokio::sync::{mpsc, oneshot};

use crate::control::Call;
use crate::settings_files;

#[derive(Debug, Clone)]
pub(crate) struct SettingsSource {
    pub(crate) path: Option<PathBuf>,
    pub(crate) overrides: Vec<Override>,
}

impl SettingsSource {
    pub(crate) fn load(&self) -> anyhow::Result<Settings> {
        settings_files::load(self.path.as_deref(), &self.overrides)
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

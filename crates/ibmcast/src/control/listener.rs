//! The daemon's control socket, and who may connect: no user can take every connection.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use ibmcast_core::Uid;
use tokio::net::UnixListener;

use super::server::{Connection, ROOT, Server};

const CONNECTIONS_PER_USER: usize = 8;
/// Of users other than root together, and of root.
const CONNECTIONS: usize = 256;

/// The socket's file, which is removed when this is dropped.
#[derive(Debug)]
pub(crate) struct Listener {
    path: PathBuf,
}

impl Listener {
    /// Binds the socket and serves it on the present runtime.
    pub(crate) fn start(path: &Path, server: Server) -> anyhow::Result<Self> {
        let listener =
            bind(path).with_context(|| format!("cannot listen on {}", path.display()))?;
        tokio::spawn(accept(listener, Arc::new(server)));
        Ok(Self { path: path.to_owned() })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn bind(path: &Path) -> anyhow::Result<UnixListener> {
    if let Some(directory) = path.parent().filter(|directory| !directory.exists()) {
        DirBuilder::new().recursive(true).mode(0o755).create(directory)?;
    }
    if let Ok(existing) = fs::symlink_metadata(path) {
        anyhow::ensure!(existing.file_type().is_socket(), "that file exists and is not a socket");
        anyhow::ensure!(
            std::os::unix::net::UnixStream::connect(path).is_err(),
            "another daemon is using it"
        );
        fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o666))?;
    Ok(listener)
}

async fn accept(listener: UnixListener, server: Arc<Server>) {
    // Each connection holds a clone of its user's token.
    let mut tokens: HashMap<Uid, Arc<()>> = HashMap::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let Ok(user) = stream.peer_cred().map(|peer| Uid(peer.uid())) else {
            continue;
        };
        tokens.retain(|_, token| Arc::strong_count(token) > 1);
        let alike = tokens.iter().filter(|(other, _)| (**other == ROOT) == (user == ROOT));
        let open: usize = alike.map(|(_, token)| Arc::strong_count(token) - 1).sum();
        let token = Arc::clone(tokens.entry(user).or_default());
        let admitted = open < CONNECTIONS
            && (user == ROOT || Arc::strong_count(&token) <= CONNECTIONS_PER_USER + 1);
        let server = Arc::clone(&server);
        tokio::spawn(async move {
            let mut connection = Connection::new(stream, user);
            // A client that has gone away or is too slow is simply dropped.
            let _ = match admitted {
                true => connection.serve(&server).await,
                false => connection.turn_away().await,
            };
            drop(token);
        });
        tokio::task::yield_now().await;
    }
}

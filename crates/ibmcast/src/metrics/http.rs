//! The HTTP endpoint. It is a process of its own and a client of the control socket, so no
//! scraper reaches the daemon that forwards packets.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hyper::header::CONTENT_TYPE;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use crate::control::Client;

const CONNECTIONS: usize = 64;
const CONNECTION_TIME: Duration = Duration::from_secs(10);
/// Well under Prometheus's default of 10 s, so that a hung daemon shows as `ibmcast_up 0`.
const DAEMON_PATIENCE: Duration = Duration::from_secs(4);
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// Serves `/metrics` until the process is ended.
pub(crate) fn serve(address: SocketAddr, socket: &Path) -> anyhow::Result<()> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        // The daemon is asked one question at a time, however many scrapers there are.
        .max_blocking_threads(1)
        .build()?
        .block_on(accept(address, socket.into()))
}

async fn accept(address: SocketAddr, socket: Arc<Path>) -> anyhow::Result<()> {
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    eprintln!("serving http://{}/metrics", listener.local_addr()?);
    let places = Arc::new(Semaphore::new(CONNECTIONS));
    loop {
        let place = Arc::clone(&places).acquire_owned().await?;
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(AFTER_FAILED_ACCEPT).await;
            continue;
        };
        let socket = Arc::clone(&socket);
        tokio::spawn(async move {
            converse(stream, socket).await;
            drop(place);
        });
    }
}

async fn converse(stream: TcpStream, socket: Arc<Path>) {
    let service = service_fn(|request| {
        let wanted = matches!(*request.method(), Method::GET | Method::HEAD)
            && request.uri().path() == "/metrics";
        answer(wanted, Arc::clone(&socket))
    });
    let connection =
        http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
    // A client that has gone away or is too slow is simply dropped.
    let _ = tokio::time::timeout(CONNECTION_TIME, connection).await;
}

async fn answer(wants_metrics: bool, socket: Arc<Path>) -> anyhow::Result<Response<String>> {
    let response = Response::builder().header(CONTENT_TYPE, prometheus::TEXT_FORMAT);
    if !wants_metrics {
        let response = response.status(StatusCode::NOT_FOUND);
        return Ok(response.body("try GET /metrics\n".to_owned())?);
    }
    let (sender, receiver) = tokio::sync::oneshot::channel();
    tokio::task::spawn_blocking(move || {
        // Behind a hung daemon, the questions of clients that have given up would pile up.
        if !sender.is_closed() {
            let _ = sender.send(Client::status_within(&socket, DAEMON_PATIENCE).ok());
        }
    });
    Ok(response.body(super::render(receiver.await?.as_ref())?)?)
}

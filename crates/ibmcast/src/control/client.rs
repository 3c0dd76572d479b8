//! The commands' end of the control socket.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use ibmcast_core::printable;
use ibmcast_core::status::Status;
use socket2::{Domain, SockAddr, Socket, Type};

use super::{Request, Response};
use crate::exit::{Exit, Failure};

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Client {
    stream: BufReader<UnixStream>,
    line: String,
}

/// Connections pile up at a hung daemon, and once its queue is full, connecting itself waits.
fn connect(path: &Path, patience: Option<Duration>) -> io::Result<UnixStream> {
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.set_write_timeout(patience)?;
    socket.connect(&SockAddr::unix(path)?)?;
    Ok(socket.into())
}

impl Client {
    pub(crate) fn ask(socket: &Path, request: &Request) -> Result<Self, Failure> {
        Self::send(socket, request, Some(PATIENCE))
    }

    /// With no `patience`, each answer is waited for without end.
    pub(crate) fn send(
        socket: &Path,
        request: &Request,
        patience: Option<Duration>,
    ) -> Result<Self, Failure> {
        let send = || {
            let mut stream = connect(socket, patience)?;
            stream.set_read_timeout(patience)?;
            // A daemon that turns us away has closed its end, and its reason waits to be read.
            let _ = stream.write_all((serde_json::to_string(request)? + "\n").as_bytes());
            io::Result::Ok(Self {
                stream: BufReader::with_capacity(64 << 10, stream),
                line: String::new(),
            })
        };
        send().map_err(|error| {
            if error.kind() == io::ErrorKind::WouldBlock {
                return Self::unanswered();
            }
            let path = printable(&socket.to_string_lossy());
            let advice = "start one with `systemctl start ibmcast` or `ibmcast run`";
            Exit::NoDaemon.because(format!("no daemon at {path}: {error}; {advice}"))
        })
    }

    pub(crate) fn receive(&mut self) -> Result<Response, Failure> {
        self.line.clear();
        match self.stream.read_line(&mut self.line) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(Self::unanswered()),
            Ok(0) | Err(_) => Err(Exit::NoDaemon.because("the daemon has stopped")),
            Ok(_) => match serde_json::from_str(&self.line).map_err(|_| Self::misunderstood())? {
                Response::Refused(reason) => Err(Exit::BadInput.because(reason)),
                Response::Failed(reason) => Err(Exit::Problem.because(reason)),
                response => Ok(response),
            },
        }
    }

    pub(crate) fn status(socket: &Path) -> Result<Status, Failure> {
        Self::status_within(socket, PATIENCE)
    }

    pub(crate) fn status_within(socket: &Path, patience: Duration) -> Result<Status, Failure> {
        let mut client = Self::send(socket, &Request::Status, Some(patience))?;
        let Response::Status(mut status) = client.receive()? else {
            return Err(Self::misunderstood());
        };
        loop {
            match client.receive()? {
                Response::Group(position, group) => {
                    status
                        .interfaces
                        .get_mut(position)
                        .ok_or_else(Self::misunderstood)?
                        .groups
                        .push(group);
                }
                Response::End => return Ok(status),
                _ => return Err(Self::misunderstood()),
            }
        }
    }

    /// Whether a process has the socket open, whether or not it answers.
    pub(crate) fn is_listened_to(socket: &Path) -> bool {
        let connection = connect(socket, Some(Duration::from_millis(1)));
        connection.err().is_none_or(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    fn unanswered() -> Failure {
        Exit::NoDaemon.because("the daemon does not answer")
    }

    pub(crate) fn misunderstood() -> Failure {
        Exit::Problem.because(
            "the daemon's answer makes no sense; if ibmcast was upgraded, restart the daemon",
        )
    }
}

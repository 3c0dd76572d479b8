//! `ibmcast metrics` on a machine with no daemon. The lab has the cases with one.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

const DOWN: &str = "\nibmcast_up 0\n";

fn metrics(directory: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ibmcast"));
    command.current_dir(directory).args(["--socket", "absent.sock", "metrics"]).args(arguments);
    command
}

#[test]
fn stale_figures_in_the_file_give_way_to_down() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("ibmcast.prom");
    fs::write(&file, "ibmcast_up 1\n").unwrap();

    let printed = metrics(directory.path(), &[]).output().unwrap();
    let written = metrics(directory.path(), &["--output", "ibmcast.prom"]).output();

    assert_eq!(printed.status.code(), Some(3));
    assert_eq!(written.unwrap().status.code(), Some(3));
    assert!(printed.stdout.ends_with(DOWN.as_bytes()));
    assert_eq!(fs::read(file).unwrap(), printed.stdout);
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
}

#[test]
fn an_output_that_is_no_file_or_an_address_with_no_port_is_bad_usage() {
    let directory = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("elsewhere", directory.path().join("link")).unwrap();
    for arguments in [["--output", "link"], ["--output", "absent/file"], ["--listen", "127.0.0.1"]]
    {
        let output = metrics(directory.path(), &arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{output:?}");
    }
}

struct Endpoint(Child);

impl Drop for Endpoint {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn the_endpoint_serves_metrics_alone_and_outlasts_bad_clients() {
    let directory = tempfile::tempdir().unwrap();
    let mut command = metrics(directory.path(), &["--listen", "127.0.0.1:0"]);
    let mut endpoint = Endpoint(command.stderr(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(endpoint.0.stderr.take().unwrap()).lines();
    let announcement = lines.next().unwrap().unwrap();
    let address = announcement.split('/').nth(2).unwrap();
    let ask = |request: &str| {
        let mut stream = TcpStream::connect(address).unwrap();
        let request = format!("{request} HTTP/1.1\r\n\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer
    };

    let _silent = TcpStream::connect(address).unwrap();
    assert!(ask("\u{1}").starts_with("HTTP/1.1 400"));
    assert!(ask("GET /").starts_with("HTTP/1.1 404"));
    let answer = ask("GET /metrics");
    assert!(answer.starts_with("HTTP/1.1 200") && answer.ends_with(DOWN), "{answer}");

    let second = metrics(directory.path(), &["--listen", address]).output();
    assert_eq!(second.unwrap().status.code(), Some(1));
}

//! Processor time, measured on this machine, and a cluster in virtual time.

mod commands;
mod core;
mod fabric;
mod fleet;
mod gate;
mod node;
mod status;

fn main() {
    ibmcast_bench::run_chosen(&[
        ("gate", gate::per_packet),
        ("core", core::per_event),
        ("fleet", fleet::load_on_the_sa),
        ("status", status::at_size),
        ("explain", commands::explain),
        ("commands", commands::at_size),
        ("fabric", fabric::at_size),
    ]);
}

/// The `ibmcast` that was built beside this program.
fn ibmcast() -> std::process::Command {
    let mut command = std::process::Command::new(
        std::env::current_exe().expect("our own path").with_file_name("ibmcast"),
    );
    command.stdout(std::process::Stdio::null());
    command
}

/// How long a command takes, in milliseconds.
fn run(command: &mut std::process::Command) -> f64 {
    ibmcast_bench::time(|| {
        let status = command.status().expect("the command starts");
        std::assert_matches!(status.code(), Some(0 | 1), "{command:?}: {status}");
    })
}

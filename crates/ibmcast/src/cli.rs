//! The command line.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use clap::{CommandFactory, Parser};

use crate::commands::{
    clean_up, config, doctor, explain, fabric, manuals, metrics, partitions, pin, ping, reload,
    run, status, wait, watch,
};
use crate::exit::Exit;
use crate::report::LogOptions;

/// Decides which IPoIB multicast groups this node's senders may create, joins them at the subnet
/// administrator, and keeps the node's memberships true.
#[derive(Debug, clap::Parser)]
#[command(
    version,
    after_help = "Exit status: 0 fine, 1 a problem was found, 2 bad usage or input, 3 no daemon.\n\n\
        /etc/ibmcast/ibmcast.toml describes the settings. Packages put the manual in /usr/share/doc/ibmcast."
)]
pub(crate) struct Cli {
    /// The daemon's control socket
    #[arg(long, global = true, value_name = "PATH", env = "IBMCAST_SOCKET")]
    #[arg(default_value = "/run/ibmcast/control.sock")]
    socket: PathBuf,
    /// The settings file, with conf.d beside it [default: /etc/ibmcast/ibmcast.toml]
    #[arg(long, global = true, value_name = "PATH")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Run the daemon, in the foreground
    Run(run::Arguments),
    /// Return when the daemon is up, its gates are attached and its pins are held
    Wait(wait::Arguments),
    /// Show what is wrong, each job's groups, and each group: its state and why, who sends and receives
    Status(status::Arguments),
    /// Stream decisions and changes as they happen
    Watch(watch::Arguments),
    /// Check or show the settings; needs no daemon and no InfiniBand
    #[command(subcommand)]
    Config(config::ConfigCommand),
    /// Apply the settings files, as SIGHUP does
    Reload,
    /// Hold groups for a job; such pins outlast a restart of the daemon, not a reboot
    #[command(subcommand)]
    Pin(pin::PinCommand),
    /// Check this node against the SA, with or without a daemon; changes nothing
    Doctor(doctor::Arguments),
    /// Show the whole fabric's groups and members, or check its switches; needs no daemon, changes nothing
    Fabric(fabric::Arguments),
    /// Turn a log, a pasted value or a finding's code into causes and fixes
    Explain(explain::Arguments),
    /// Check OpenSM's partitions.conf, or change it safely
    #[command(subcommand)]
    Partitions(partitions::PartitionsCommand),
    /// Run on several nodes at once: who hears whom by multicast, beside unicast
    Ping(ping::Arguments),
    /// Print metrics in the Prometheus format, write them to a file, or serve them over HTTP
    Metrics(metrics::Arguments),
    /// Remove what a killed daemon left on the interfaces; the systemd unit does this by itself
    #[command(mut_arg("verbose", |verbose| verbose.help("Log in more detail").hide(true)))]
    CleanUp(LogOptions),
    /// Write the man pages and the shell completions
    #[command(hide = true)]
    Manuals(manuals::Arguments),
}

/// ibdiagnet's `-W- ...` and the rule above a host in `clush -b` are text to explain, not options.
fn as_text(argument: OsString) -> OsString {
    match argument.as_encoded_bytes() {
        [b'-', b'A'..=b'Z' | b'-', b'-', ..] => [" ".into(), argument].into_iter().collect(),
        _ => argument,
    }
}

impl Cli {
    pub(crate) fn from_arguments() -> Self {
        Self::parse_from(std::env::args_os().map(as_text))
    }

    pub(crate) fn run(self, out: &mut dyn Write) -> anyhow::Result<Exit> {
        let (socket, settings) = (self.socket.as_path(), self.config.as_deref());
        match self.command {
            Command::Run(arguments) => run::run(arguments, socket, settings),
            Command::Wait(arguments) => wait::run(&arguments, socket, out),
            Command::Status(arguments) => status::run(&arguments, socket, out),
            Command::Watch(arguments) => watch::run(&arguments, socket, out),
            Command::Config(command) => config::run(&command, settings, out).map(|()| Exit::Fine),
            Command::Reload => reload::run(socket, out),
            Command::Pin(command) => pin::run(command, socket, out),
            Command::Doctor(arguments) => doctor::run(&arguments, socket, settings, out),
            Command::Fabric(arguments) => fabric::run(&arguments, out),
            Command::Explain(arguments) => explain::run(&arguments, out),
            Command::Partitions(command) => partitions::run(&command, socket, settings, out),
            Command::Ping(arguments) => ping::run(&arguments, out),
            Command::Metrics(arguments) => metrics::run(&arguments, socket, out),
            Command::CleanUp(log) => clean_up::run(&log),
            Command::Manuals(arguments) => manuals::run(&arguments, Self::command()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lacking_help(command: &clap::Command) -> Vec<String> {
        let arguments = command.get_arguments().filter(|argument| argument.get_help().is_none());
        let own = arguments.map(|argument| format!("{command} {}", argument.get_id()));
        let itself = command.get_about().is_none().then(|| command.to_string());
        own.chain(itself).chain(command.get_subcommands().flat_map(lacking_help)).collect()
    }

    #[test]
    fn every_command_and_argument_has_help_text() {
        assert_eq!(lacking_help(&Cli::command()), [""; 0]);
    }
}

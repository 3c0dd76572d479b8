//! The log, kept under ten lines a second whatever the node's users do.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Context;
use ibmcast_core::{Notice, Severity, Subject, printable};
use tracing::Level;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::prelude::*;

use super::Change;

/// No more than `BURST` lines are written within any `WINDOW`.
const BURST: usize = 9;
const WINDOW: Duration = Duration::from_millis(1010);
const WAITING: usize = 256;
/// Of the waiting lines, no more than this may be one user's with one cause, so that a flood does
/// not push out other news.
const WAITING_ALIKE: usize = 24;

/// The journal gets a change's parts as fields. On standard error they would repeat the sentence.
static WITH_FIELDS: AtomicBool = AtomicBool::new(false);

#[derive(Debug, clap::Args)]
pub(crate) struct LogOptions {
    /// Also log decisions about neighbour discovery, IGMP and MLD
    #[arg(short, long)]
    verbose: bool,
    /// Log to systemd's journal, with IBMCAST_* fields, instead of to standard error
    #[arg(long)]
    journal: bool,
}

pub(crate) fn start_logging(options: &LogOptions) -> anyhow::Result<()> {
    let level = match options.verbose {
        true => LevelFilter::DEBUG,
        false => LevelFilter::INFO,
    };
    if options.journal {
        let journal = tracing_journald::layer().context("cannot reach the journal")?;
        let journal = journal.with_field_prefix(Some("IBMCAST".into()));
        WITH_FIELDS.store(true, Ordering::Relaxed);
        tracing_subscriber::registry().with(journal).with(level).init();
    } else {
        tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .with_target(false)
            .with_max_level(level)
            .log_internal_errors(false)
            .init();
    }
    Ok(())
}

#[derive(Debug)]
pub(super) enum Line {
    Change(Level, Box<Change>),
    Text(Level, String),
}

macro_rules! at_level {
    ($level:expr, $($event:tt)*) => {
        match $level {
            Level::ERROR => tracing::error!($($event)*),
            Level::WARN => tracing::warn!($($event)*),
            Level::INFO => tracing::info!($($event)*),
            _ => tracing::debug!($($event)*),
        }
    };
}

impl Line {
    pub(super) fn change(change: Change, notice: &Notice) -> Self {
        let control =
            matches!(notice.subject, Subject::Flow { destination, .. } if destination.control);
        let level = match change.why.severity {
            Severity::Outage => Level::ERROR,
            _ if control => Level::DEBUG,
            Severity::Warning => Level::WARN,
            _ => Level::INFO,
        };
        Self::Change(level, Box::new(change))
    }

    fn level(&self) -> Level {
        let (Self::Change(level, _) | Self::Text(level, _)) = self;
        *level
    }

    fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Change(_, one), Self::Change(_, other)) => {
                let user = |change: &Change| change.sender.as_ref().map(|sender| sender.uid);
                one.why.code == other.why.code && user(one) == user(other)
            }
            (Self::Text(_, one), Self::Text(_, other)) => one == other,
            _ => false,
        }
    }

    fn write(&self) {
        match self {
            Self::Change(level, change) if WITH_FIELDS.load(Ordering::Relaxed) => {
                let sender = change.sender.as_ref();
                at_level!(
                    *level,
                    code = %change.why.code,
                    place = printable(&change.place),
                    group = change.group.map(tracing::field::display),
                    sender_uid = sender.and_then(|sender| Some(sender.uid?.0)),
                    sender_pid = sender.and_then(|sender| sender.pid),
                    sender_process = sender.and_then(|sender| sender.process.as_deref().map(printable)),
                    sender_cgroup = sender.and_then(|sender| sender.cgroup.as_deref().map(printable)),
                    "{change}"
                );
            }
            Self::Change(level, change) => at_level!(*level, code = %change.why.code, "{change}"),
            Self::Text(level, text) => at_level!(*level, "{text}"),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct PacedLog {
    waiting: VecDeque<Line>,
    written: VecDeque<Instant>,
    lost: u64,
    since_summary: usize,
}

impl PacedLog {
    pub(super) fn push(&mut self, line: Line) {
        if line.level() > LevelFilter::current() {
            return;
        }
        let alike = self.waiting.iter().filter(|other| other.is_like(&line)).count();
        if self.waiting.len() < WAITING && alike < WAITING_ALIKE {
            self.waiting.push_back(line);
        } else {
            self.lost += 1;
        }
    }

    pub(super) fn note_lost(&mut self, lines: u64) {
        self.lost += lines;
    }

    /// Writes what may be written, and says when to come back if more waits.
    pub(super) fn write_due(&mut self, now: Instant) -> Option<Instant> {
        while !self.waiting.is_empty() || self.lost > 0 {
            self.written.retain(|at| now < *at + WINDOW);
            if self.written.len() >= BURST {
                return self.written.front().map(|oldest| *oldest + WINDOW);
            }
            self.write_one();
            self.written.push_back(Instant::now());
        }
        None
    }

    fn write_one(&mut self) {
        self.since_summary += 1;
        if self.lost > 0 && (self.waiting.is_empty() || self.since_summary > 4 * BURST) {
            let lost = std::mem::take(&mut self.lost);
            tracing::warn!(
                "{lost} more lines came too fast to log; `ibmcast status` shows every group"
            );
            self.since_summary = 0;
        } else if let Some(line) = self.waiting.pop_front() {
            line.write();
        }
    }

    pub(super) fn flush(mut self) {
        while !self.waiting.is_empty() || self.lost > 0 {
            self.write_one();
        }
    }
}

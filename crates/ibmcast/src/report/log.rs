//! The log, kept under ten lines a second whatever the node's users do.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ibmcast_core::{Notice, Severity, Subject};
use tracing::Level;

use super::Change;

/// No more than `BURST` lines are written within any `WINDOW`.
const BURST: usize = 9;
const WINDOW: Duration = Duration::from_millis(1010);
const WAITING: usize = 256;
/// Of the waiting lines, no more than this may be one user's with one cause, so that a flood does
/// not push out other news.
const WAITING_ALIKE: usize = 24;

pub(crate) fn start_logging(verbose: bool) {
    let level = if verbose { Level::DEBUG } else { Level::INFO };
    let format = tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false);
    format
        .with_max_level(level)
        .log_internal_errors(false)
        .init();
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
        if line.level() > tracing::level_filters::LevelFilter::current() {
            return;
        }
        let alike = self
            .waiting
            .iter()
            .filter(|other| other.is_like(&line))
            .count();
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

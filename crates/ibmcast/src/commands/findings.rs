//! Findings as `doctor`, `explain`, `partitions` and `ping` print them.

use std::fmt::Display;
use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use ibmcast_core::status::Explanation;
use ibmcast_core::{Severity, printable};

use crate::exit::Exit;

/// The width of the column of ranks.
const MARGIN: usize = 9;

/// The ranks that `--fail-on` takes.
#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub(super) enum Level {
    /// Traffic that should flow does not
    Outage,
    /// Something is limited, or not as configured
    Warning,
    /// Something could be better
    Advice,
}

impl Level {
    pub(super) fn judge(self, severities: impl IntoIterator<Item = Severity>) -> Exit {
        let least = match self {
            Self::Outage => Severity::Outage,
            Self::Warning => Severity::Warning,
            Self::Advice => Severity::Advice,
        };
        if severities.into_iter().any(|severity| severity >= least) {
            Exit::Problem
        } else {
            Exit::Fine
        }
    }
}

/// Lines with a rank in the margin. Every text is made harmless here.
pub(super) struct Page<'a> {
    out: &'a mut dyn Write,
    coloured: bool,
}

impl<'a> Page<'a> {
    /// `out` leads to standard output.
    pub(super) fn new(out: &'a mut dyn Write) -> Self {
        Self { out, coloured: AutoStream::choice(&io::stdout()) != ColorChoice::Never }
    }

    fn line(&mut self, label: &str, style: Style, text: impl Display) -> io::Result<()> {
        let style = if self.coloured { style } else { Style::new() };
        writeln!(self.out, "{style}{label:MARGIN$}{style:#}{}", printable(&text.to_string()))
    }

    pub(super) fn plain(&mut self, text: impl Display) -> io::Result<()> {
        writeln!(self.out, "{}", printable(&text.to_string()))
    }

    pub(super) fn passed(&mut self, text: impl Display) -> io::Result<()> {
        self.line("ok", AnsiColor::Green.on_default(), text)
    }

    pub(super) fn skipped(&mut self, text: impl Display) -> io::Result<()> {
        self.line("skipped", Style::new().dimmed(), text)
    }

    pub(super) fn ranked(&mut self, severity: Severity, text: impl Display) -> io::Result<()> {
        let style = match severity {
            Severity::Outage => AnsiColor::Red.on_default().bold(),
            Severity::Warning => AnsiColor::Yellow.on_default().bold(),
            Severity::Advice => AnsiColor::Cyan.on_default(),
            Severity::Noise | Severity::Info => Style::new().dimmed(),
        };
        self.line(&severity.to_string(), style, text)
    }

    pub(super) fn indented(&mut self, text: impl Display) -> io::Result<()> {
        self.line("", Style::new(), text)
    }

    pub(super) fn fix(&mut self, fix: Option<&str>) -> io::Result<()> {
        for (index, line) in fix.unwrap_or_default().lines().enumerate() {
            self.indented(format_args!("{:5}{line}", if index == 0 { "fix:" } else { "" }))?;
        }
        Ok(())
    }

    pub(super) fn finding(
        &mut self,
        place: impl Display,
        explanation: &Explanation,
    ) -> io::Result<()> {
        let Explanation { code, severity, text, fix } = explanation;
        self.ranked(*severity, format_args!("{place}: {text} [{code}]"))?;
        self.fix(fix.as_deref())
    }
}

/// `1 line`, `2 lines`
pub(super) fn counted(count: impl TryInto<u64> + Display + Copy, noun: &str) -> String {
    format!("{count} {noun}{}", if matches!(count.try_into(), Ok(1)) { "" } else { "s" })
}

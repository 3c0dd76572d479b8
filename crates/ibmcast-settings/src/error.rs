//! Where a value came from, and what is wrong with it.

use std::{fmt, sync::Arc};

use serde::{Serialize, Serializer};

use crate::printable;

/// Where a value was given.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Origin {
    /// Nowhere.
    Default,
    /// In a settings file.
    File {
        /// The file's name, safe to print.
        name: Arc<str>,
        /// The line, counted from 1.
        line: usize,
    },
    /// In a `-o` option.
    CommandLine,
}

impl Origin {
    pub(crate) fn error(&self, message: impl fmt::Display) -> SettingsError {
        SettingsError { origin: self.clone(), message: printable(&message.to_string()) }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::File { name, line } => write!(f, "{name}:{line}"),
            Self::CommandLine => f.write_str("-o"),
        }
    }
}

impl Serialize for Origin {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A mistake in the settings: one line, safe to print, with the place, the cause and what to write.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{origin}: {message}")]
pub struct SettingsError {
    origin: Origin,
    message: String,
}

/// As much of the user's text as a message should repeat.
pub(crate) fn excerpt(text: &str) -> String {
    const LONGEST: usize = 80;
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

/// The word of `known` that `written` is most likely a slip for.
pub(crate) fn nearest<'a>(written: &str, known: &[&'a str]) -> Option<&'a str> {
    const LEAST_SIMILARITY: f64 = 0.75;
    let written = excerpt(written).to_lowercase();
    known
        .iter()
        .map(|word| (strsim::jaro_winkler(&written, word), *word))
        .filter(|(similarity, _)| *similarity >= LEAST_SIMILARITY)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, word)| word)
}

/// The message for a key that is none of `known`.
pub(crate) fn unknown_key(written: &str, known: &[&str]) -> String {
    let advice = match nearest(written, known) {
        Some(key) => format!("did you mean {key}?"),
        None => format!("the keys here are {}", known.join(", ")),
    };
    format!("unknown key \"{}\": {advice}", excerpt(written))
}

/// The message for a value that `key` cannot take.
pub(crate) fn bad_value(key: &str, written: &str, advice: impl fmt::Display) -> String {
    format!("{key} cannot be \"{}\": {advice}", excerpt(written))
}

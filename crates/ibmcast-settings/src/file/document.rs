//! A TOML document as keys and values that know their line.

use std::{fmt::Display, str::FromStr, sync::Arc};

use toml::de::{DeTable, DeValue};

use super::advice;
use crate::printable;
use crate::{
    Origin, SettingsError, SourceFile,
    error::{bad_value, excerpt},
};

pub(super) struct Document<'a> {
    name: Arc<str>,
    text: &'a str,
    line_ends: Vec<usize>,
}

impl<'a> Document<'a> {
    pub(super) fn new(source: &'a SourceFile) -> Self {
        let text = source.text.trim_start_matches('\u{feff}');
        Self {
            name: printable(&source.name).into(),
            text,
            line_ends: text.match_indices('\n').map(|(at, _)| at).collect(),
        }
    }

    pub(super) fn parse(&self) -> Result<DeValue<'a>, SettingsError> {
        let (root, errors) = DeTable::parse_recoverable(self.text);
        // The parser reports in several passes, and a later mistake is often the echo of the first.
        let located = errors.iter().map(|error| (error.span().map_or(0, |span| span.start), error));
        match located.min_by_key(|(at, _)| *at) {
            None => Ok(DeValue::Table(root.into_inner())),
            Some((at, error)) => {
                let line = self.text.lines().nth(self.line_index(at)).unwrap_or("");
                Err(self.origin(at).error(advice::for_syntax(line, error.message())))
            }
        }
    }

    pub(super) fn root(&'a self, value: &'a DeValue<'a>) -> Entry<'a> {
        Entry { document: self, key: "", value, at: 0 }
    }

    fn line_index(&self, at: usize) -> usize {
        self.line_ends.partition_point(|&end| end < at)
    }

    fn origin(&self, at: usize) -> Origin {
        Origin::File { name: Arc::clone(&self.name), line: self.line_index(at) + 1 }
    }
}

/// A key and its value, or one element of a key's list.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    document: &'a Document<'a>,
    pub(super) key: &'a str,
    value: &'a DeValue<'a>,
    at: usize,
}

impl<'a> Entry<'a> {
    pub(super) fn origin(self) -> Origin {
        self.document.origin(self.at)
    }

    pub(super) fn error(self, message: impl Display) -> SettingsError {
        self.origin().error(message)
    }

    /// The entries of a table, in the order of the file.
    pub(super) fn table(self) -> Option<Vec<Self>> {
        let entries = self.value.as_table()?.iter().map(|(key, value)| Self {
            key: key.get_ref(),
            value: value.get_ref(),
            at: key.span().start,
            ..self
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_key(|entry| entry.at);
        Some(entries)
    }

    pub(super) fn list(self) -> Option<Vec<Self>> {
        let elements = self.value.as_array()?.iter().map(|value| Self {
            value: value.get_ref(),
            at: value.span().start,
            ..self
        });
        Some(elements.collect())
    }

    /// A single value as text, whichever TOML type it was given.
    pub(super) fn text(self) -> Result<String, SettingsError> {
        Ok(match self.value {
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(integer) => i64::from_str_radix(integer.as_str(), integer.radix())
                .map_or_else(|_| integer.to_string(), |number| number.to_string()),
            DeValue::Float(float) => float.to_string(),
            DeValue::Boolean(switch) => switch.to_string(),
            DeValue::Datetime(time) => time.to_string(),
            DeValue::Array(_) | DeValue::Table(_) => {
                let key = excerpt(self.key);
                return Err(self.error(format!("{key} takes one value, not a list or a section")));
            }
        })
    }

    pub(super) fn parse<T: FromStr<Err: Display>>(self) -> Result<T, SettingsError> {
        let text = self.text()?;
        text.parse().map_err(|advice| self.error(bad_value(self.key, &text, advice)))
    }
}

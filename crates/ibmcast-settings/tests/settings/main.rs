//! Settings, from text to the values of an interface.

mod mistakes;
mod pins;
mod precedence;
mod properties;
mod rules;
mod shipped;
mod spellings;

use ibmcast_settings::{InterfaceSettings, Settings, SettingsError, SourceFile};

/// Parses `texts` as the files 1.toml, 2.toml and so on.
fn try_parse(texts: &[&str], overrides: &[&str]) -> Result<Settings, SettingsError> {
    let files: Vec<_> = (1..)
        .zip(texts)
        .map(|(number, text)| SourceFile { name: format!("{number}.toml"), text: text.to_string() })
        .collect();
    let overrides: Vec<_> = overrides.iter().map(|text| text.parse().unwrap()).collect();
    Settings::parse(&files, &overrides)
}

fn parse(texts: &[&str]) -> Settings {
    try_parse(texts, &[]).unwrap_or_else(|error| panic!("{error}"))
}

fn ib0(text: &str) -> InterfaceSettings {
    parse(&[text]).for_interface("ib0", None)
}

#[track_caller]
fn assert_refused(text: &str, line: usize, advice: &str) {
    let message = try_parse(&[text], &[]).expect_err(text).to_string();
    assert!(
        message.starts_with(&format!("1.toml:{line}: ")) && message.contains(advice),
        "{text:?} should be refused at line {line} with {advice:?}, but got: {message}"
    );
}

/// A rule of four lines.
fn rule(groups: &str, interface: &str, action: &str) -> String {
    let groups: Vec<_> = groups.split(' ').collect();
    format!("[[rule]]\ngroups = {groups:?}\ninterface = {interface:?}\naction = {action:?}\n")
}

/// A pin of four lines.
fn pin(group: &str, interface: &str, extra: &str) -> String {
    format!("[[pin]]\ngroup = {group:?}\ninterface = {interface:?}\n{extra}\n")
}

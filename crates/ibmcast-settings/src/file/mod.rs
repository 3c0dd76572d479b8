//! Reads one settings file.

mod advice;
mod document;

use ibmcast_proto::ChosenAttributes;

use self::document::{Document, Entry};
use super::{
    Join, Pin, SettingsError, SourceFile,
    error::bad_value,
    pin::ScopedPin,
    precedence::Assignment,
    rule::{Groups, Rule},
    scope::Scope,
    setting::Setting,
};

const SECTIONS: &[&str] = &["interface", "rule", "pin"];
const RULE_KEYS: &[&str] = &["groups", "interface", "action"];
const PIN_KEYS: &[&str] = &["group", "interface", "join"];

/// What one file says, each list in the file's order.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) assignments: Vec<Assignment>,
    pub(super) rules: Vec<Rule>,
    pub(super) pins: Vec<ScopedPin>,
}

pub(super) fn read(source: &SourceFile) -> Result<Contents, SettingsError> {
    let document = Document::new(source);
    let root = document.parse()?;
    let mut contents = Contents::default();
    for entry in document.root(&root).table().unwrap_or_default() {
        match entry.key {
            "interface" => contents.assignments.extend(interface_sections(entry)?),
            "rule" => contents.rules = repeated_section(entry, rule)?,
            "pin" => contents.pins = repeated_section(entry, pin)?,
            key if is_section(entry) && !Setting::KEYS.contains(&key) => {
                return Err(entry.error(advice::for_section(key)));
            }
            _ => contents.assignments.push(assignment(entry, &Scope::All)?),
        }
    }
    Ok(contents)
}

fn is_section(entry: Entry) -> bool {
    let first = entry.list().and_then(|list| list.first().copied());
    first.unwrap_or(entry).table().is_some()
}

fn setting(entry: Entry) -> Result<Setting, SettingsError> {
    Setting::parse(entry.key, &entry.text()?).map_err(|message| entry.error(message))
}

fn assignment(entry: Entry, scope: &Scope) -> Result<Assignment, SettingsError> {
    Ok(Assignment { scope: scope.clone(), setting: setting(entry)?, origin: entry.origin() })
}

fn interface_sections(all: Entry) -> Result<Vec<Assignment>, SettingsError> {
    const SHAPE: &str =
        "an interface's settings go under a header with its name: [interface.\"ib0\"]";
    let mut assignments = Vec::new();
    for section in all.table().ok_or_else(|| all.error(SHAPE))? {
        let name = section.key;
        let entries = section.table().ok_or_else(|| section.error(SHAPE))?;
        let scope =
            name.parse().map_err(|advice| section.error(bad_value("interface", name, advice)))?;
        for entry in entries {
            match entry.key {
                key @ ("rule" | "pin") => {
                    return Err(entry.error(format!(
                        "a {key} is a section of its own: write [[{key}]], with interface = \"{scope}\" in it"
                    )));
                }
                // TOML takes the dot in ib0.8001 to open a section within ib0.
                key if entry.table().is_some() => {
                    return Err(entry.error(advice::quote_interface(&format!("{name}.{key}"))));
                }
                _ => assignments.push(assignment(entry, &scope)?),
            }
        }
    }
    Ok(assignments)
}

/// Reads every `[[name]]` with `read`, which gets the header and the entries under it.
fn repeated_section<T>(
    all: Entry,
    read: fn(Entry, Vec<Entry>) -> Result<T, SettingsError>,
) -> Result<Vec<T>, SettingsError> {
    let misshapen = |entry: Entry| {
        entry.error(format!("start each {0} with [[{0}]], in double brackets", entry.key))
    };
    let sections = all.list().ok_or_else(|| misshapen(all))?;
    sections
        .into_iter()
        .map(|header| read(header, header.table().ok_or_else(|| misshapen(header))?))
        .collect()
}

fn missing(header: Entry, example: &str) -> SettingsError {
    header.error(format!("this {} lacks a line such as {example}", header.key))
}

fn rule(header: Entry, entries: Vec<Entry>) -> Result<Rule, SettingsError> {
    let (mut groups, mut scope, mut action) = (None, Scope::All, None);
    for entry in entries {
        match entry.key {
            "groups" => groups = Some(rule_groups(entry)?),
            "interface" => scope = entry.parse()?,
            "action" => action = Some(entry.parse()?),
            key => return Err(entry.error(advice::for_stray_key(key, "rule", RULE_KEYS))),
        }
    }
    Ok(Rule {
        groups: groups.ok_or_else(|| missing(header, "groups = [\"224.0.1.1\"]"))?,
        scope,
        action: action.ok_or_else(|| missing(header, "action = \"create\""))?,
        origin: header.origin(),
    })
}

fn rule_groups(entry: Entry) -> Result<Vec<Groups>, SettingsError> {
    let elements = entry.list().unwrap_or_else(|| vec![entry]);
    if elements.is_empty() {
        return Err(entry.error("a rule with no groups can never match: list some, or remove it"));
    }
    elements.into_iter().map(Entry::parse).collect()
}

fn pin(header: Entry, entries: Vec<Entry>) -> Result<ScopedPin, SettingsError> {
    let (mut group, mut scope, mut join) = (None, None, Join::Sendonly);
    let mut attributes = ChosenAttributes::default();
    for entry in entries {
        match entry.key {
            "group" => group = Some(entry.parse()?),
            "interface" => scope = Some(entry.parse()?),
            "join" => join = entry.parse()?,
            key if Setting::ATTRIBUTE_KEYS.contains(&key) => {
                attributes = setting(entry)?.chosen_attribute().or(attributes);
            }
            key => {
                let known = [PIN_KEYS, Setting::ATTRIBUTE_KEYS].concat();
                return Err(entry.error(advice::for_stray_key(key, "pin", &known)));
            }
        }
    }
    let group = group.ok_or_else(|| missing(header, "group = \"239.1.2.3\""))?;
    Ok(ScopedPin {
        pin: Pin { group, join, attributes },
        scope: scope.ok_or_else(|| missing(header, "interface = \"ib0\", or \"*\" for all"))?,
        origin: header.origin(),
    })
}

//! What to write instead, for the mistakes that people bring from other formats.

use super::SECTIONS;
use crate::{
    error::{excerpt, nearest, unknown_key},
    setting::Setting,
};

/// The message for a line that is not TOML, given the parser's own `complaint`.
pub(super) fn for_syntax(line: &str, complaint: &str) -> String {
    let line = line.trim();
    if complaint.contains("duplicate") {
        return format!("{} repeats an earlier key or section: keep one of the two", excerpt(line));
    }
    let code = line.split('#').next().unwrap_or(line).trim();
    module_options(code)
        .or_else(|| foreign_punctuation(code))
        .or_else(|| interface_header(code))
        .or_else(|| assignment(code))
        .unwrap_or_else(|| format!("this is not TOML ({complaint}): {}", excerpt(line)))
}

/// `options ib_ipoib create_sendonly_mcast_groups=0`, from modprobe.d.
fn module_options(line: &str) -> Option<String> {
    let mut words = line.split_whitespace();
    if words.next()? != "options" {
        return None;
    }
    let ours: Vec<_> = words
        .filter_map(|word| word.split_once('='))
        .filter_map(|(key, value)| Setting::parse(key, value).ok())
        .map(|setting| setting.to_string())
        .collect();
    Some(match ours.as_slice() {
        [] => "this is a modprobe line: leave the driver's options in /etc/modprobe.d, and write settings here like create_sendonly_mcast_groups = 0".into(),
        [one] => format!("this is a modprobe line: write {one}"),
        _ => format!("this is a modprobe line: write, one to a line, {}", ours.join(" and ")),
    })
}

fn foreign_punctuation(line: &str) -> Option<String> {
    if line.starts_with(';') || line.starts_with("//") {
        Some("start a comment with #".into())
    } else if line.contains(['“', '”', '‘', '’']) {
        Some("this line has typographic quotes: write straight ones (\")".into())
    } else if line.contains('\u{a0}') {
        Some("this line has a no-break space: write an ordinary one".into())
    } else {
        None
    }
}

/// `[interface.ib1*]` or `[interface ib0]`.
fn interface_header(line: &str) -> Option<String> {
    let name = line.strip_circumfix("[interface", ']')?;
    let name = name.trim_matches(['.', ':', ' ', '"']);
    (!name.is_empty()).then(|| quote_interface(name))
}

pub(super) fn quote_interface(name: &str) -> String {
    format!("write the interface's name in quotes: [interface.\"{}\"]", excerpt(name))
}

/// `mode = observe`, `groups = [224.0.1.1]`, `sl: 3` or `sl 3`.
fn assignment(line: &str) -> Option<String> {
    let (key, rest) = line.split_at(line.find(['=', ':', ' ', '\t'])?);
    let has_equals = rest.trim_start().starts_with('=');
    let value = rest.trim_start_matches(['=', ':', ' ', '\t']).trim_end_matches([';', ',']);
    let value = value.trim_matches(['"', '\'']);
    if let Ok(setting) = Setting::parse(key, value) {
        return Some(format!("this is not TOML: write {setting}"));
    }
    if !has_equals || line.contains(['"', '\'']) {
        return None;
    }
    if value.is_empty() {
        return Some(format!("{} has no value: give it one, or remove the line", excerpt(key)));
    }
    if Setting::KEYS.contains(&key) {
        return Setting::parse(key, value).err();
    }
    let quoted = match value.strip_prefix('[') {
        Some(list) => {
            let elements = list.strip_suffix(']')?.split(',').map(str::trim);
            format!("{:?}", elements.collect::<Vec<_>>())
        }
        None => format!("\"{value}\""),
    };
    Some(format!("text needs quotes: write {} = {}", excerpt(key), excerpt(&quoted)))
}

/// The message for a top-level section that is none of ours.
pub(super) fn for_section(name: &str) -> String {
    let advice = match nearest(name, SECTIONS) {
        _ if name == "ib_ipoib" => "write the setting alone, without the module's name".into(),
        Some("interface") => "did you mean [interface.\"NAME\"]?".into(),
        Some(section) => format!("did you mean [[{section}]]?"),
        None => format!(
            "global settings go above every section, and an interface's under [interface.\"{}\"]",
            excerpt(name)
        ),
    };
    format!("unknown section \"{}\": {advice}", excerpt(name))
}

/// The message for a key that a rule or pin does not have.
pub(super) fn for_stray_key(key: &str, section: &str, known: &[&str]) -> String {
    if Setting::KEYS.contains(&key) {
        format!(
            "{key} is inside a [[{section}]] here: move it above the first section, or under an [interface.\"NAME\"]"
        )
    } else {
        unknown_key(key, known)
    }
}

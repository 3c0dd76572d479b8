//! `ibmcast config`: checks and shows the settings, with no daemon and no InfiniBand.

use std::{io::Write, path::Path};

use ibmcast_core::settings::{
    DescribedPin, DescribedRule, DescribedValue, Description, InterfaceName, Override, Settings,
};
use serde_json::json;

use crate::{
    output::{table, write_json},
    settings_files,
};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum ConfigCommand {
    /// Validate the settings files
    Check {
        #[command(flatten)]
        options: Options,
    },
    /// Print each effective value and where it came from, then the rules and pins
    Show {
        /// Show what applies to this interface, which need not exist
        #[arg(value_name = "IFACE")]
        interface: Option<InterfaceName>,
        /// Take IFACE to be a slave of this bond
        #[arg(long, value_name = "BOND", requires = "interface")]
        bond: Option<InterfaceName>,
        #[command(flatten)]
        options: Options,
    },
}

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// Override a setting, as for `run`
    #[arg(short = 'o', long = "option", value_name = "[IFACE:]KEY=VALUE")]
    overrides: Vec<Override>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Runs `command` on the files at `path`, or at the default path.
pub(crate) fn run(
    command: &ConfigCommand,
    path: Option<&Path>,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    match command {
        ConfigCommand::Check { options } => check(options, path, out),
        ConfigCommand::Show { interface, bond, options } => {
            let settings = settings_files::load(path, &options.overrides)?;
            let description = match interface {
                Some(name) => settings
                    .describe_interface(name.as_str(), bond.as_ref().map(InterfaceName::as_str)),
                None => settings.describe(),
            };
            if options.json {
                Ok(write_json(&description, out)?)
            } else {
                write_tables(&description, out)
            }
        }
    }
}

fn check(options: &Options, path: Option<&Path>, out: &mut dyn Write) -> anyhow::Result<()> {
    let loaded = settings_files::load(path, &options.overrides);
    if !options.json {
        return write_verdict(&loaded?, out);
    }
    let verdict = match &loaded {
        Ok(settings) => {
            json!({ "valid": true, "files": settings.files(), "notes": settings.notes() })
        }
        Err(error) => json!({ "valid": false, "error": format!("{error:#}") }),
    };
    write_json(&verdict, out)?;
    loaded.map(drop)
}

fn write_verdict(settings: &Settings, out: &mut dyn Write) -> anyhow::Result<()> {
    if settings.files().is_empty() {
        writeln!(out, "no file at {}: the defaults apply", settings_files::DEFAULT_PATH)?;
    }
    for file in settings.files() {
        writeln!(out, "{file}: ok")?;
    }
    for note in settings.notes() {
        writeln!(out, "note: {note}")?;
    }
    Ok(())
}

fn write_tables(description: &Description, out: &mut dyn Write) -> anyhow::Result<()> {
    let Description { values, per_interface, rules, pins } = description;
    let tables: [(&[&str], Vec<_>); 4] = [
        (&["SETTING", "VALUE", "INTERFACE", "FROM"], values.iter().map(value_row).collect()),
        (
            &["PER INTERFACE", "VALUE", "INTERFACE", "FROM"],
            per_interface.iter().map(value_row).collect(),
        ),
        (&["RULE", "ACTION", "INTERFACE", "FROM"], rules.iter().map(rule_row).collect()),
        (&["PIN", "JOIN", "ATTRIBUTES", "INTERFACE", "FROM"], pins.iter().map(pin_row).collect()),
    ];
    let drawn: Vec<_> = tables
        .into_iter()
        .filter(|(_, rows)| !rows.is_empty())
        .map(|(header, rows)| table(header, rows).trim_end().to_owned())
        .collect();
    Ok(writeln!(out, "{}", drawn.join("\n\n"))?)
}

fn interface_cell(interface: Option<&str>) -> String {
    interface.unwrap_or("all").into()
}

fn value_row(value: &DescribedValue) -> Vec<String> {
    vec![
        value.key.into(),
        value.value.to_string(),
        interface_cell(value.interface.as_deref()),
        value.origin.to_string(),
    ]
}

fn rule_row(rule: &DescribedRule) -> Vec<String> {
    vec![
        rule.groups.join(" "),
        rule.action.to_string(),
        interface_cell(rule.interface.as_deref()),
        rule.origin.to_string(),
    ]
}

fn pin_row(pin: &DescribedPin) -> Vec<String> {
    let attributes = pin.attributes.iter().map(|(key, value)| format!("{key}={value}"));
    vec![
        pin.group.to_string(),
        pin.join.to_string(),
        attributes.collect::<Vec<_>>().join(" "),
        pin.interface.clone(),
        pin.origin.to_string(),
    ]
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use serde_json::Value;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(subcommand)]
        command: ConfigCommand,
    }

    /// Runs `ibmcast config ARGUMENTS` on a file with this text.
    fn config(arguments: &str, text: &str) -> (anyhow::Result<()>, String) {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("site.toml");
        std::fs::write(&path, text).unwrap();
        let line =
            Line::try_parse_from(["config"].into_iter().chain(arguments.split(' '))).unwrap();
        let mut out = Vec::new();
        let result = run(&line.command, Some(&path), &mut out);
        let prefix = format!("{}/", directory.path().display());
        (result, String::from_utf8(out).unwrap().replace(&prefix, ""))
    }

    #[test]
    fn check_prints_notes_and_still_succeeds() {
        let (result, out) = config("check", "sl = 3");
        assert!(result.is_ok());
        assert!(
            out.starts_with("site.toml: ok\nnote: site.toml:1: sl = 3 can only be compared"),
            "{out}"
        );
    }

    #[test]
    fn check_fails_with_json_that_a_script_can_read() {
        let (result, out) = config("check --json", "sl = 16");
        let verdict: Value = serde_json::from_str(&out).unwrap();
        assert!(result.is_err());
        assert_eq!(verdict["valid"], false);
        assert!(verdict["error"].as_str().unwrap().starts_with("site.toml:1: sl cannot be"));
    }

    #[test]
    fn show_gives_values_rules_and_pins_with_their_origins() {
        let text = "[interface.bond0]\nsl = 3\n\
                    [[rule]]\ngroups = ['239.0.0.0/8']\naction = 'drop'\n\
                    [[pin]]\ngroup = '224.0.1.1'\ninterface = 'ib*'";
        let (_, out) = config("show ib0 --bond bond0 -o mode=off", text);
        for row in [
            "mode \"off\" all -o",
            "sl 3 bond0 site.toml:2",
            "mtu \"inherit\" all default",
            "239.0.0.0/8 drop all site.toml:3",
            "224.0.1.1 sendonly ib* site.toml:6",
        ] {
            assert!(
                out.lines().any(|line| line.split_whitespace().eq(row.split(' '))),
                "{row} in\n{out}"
            );
        }
        let shown: Value = serde_json::from_str(&config("show --json", text).1).unwrap();
        assert_eq!(
            shown["per_interface"],
            json!([{ "key": "sl", "value": 3, "interface": "bond0", "origin": "site.toml:2" }])
        );
    }
}

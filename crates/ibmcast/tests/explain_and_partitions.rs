//! The commands that read files, run as a user would on a machine with no InfiniBand.

use std::path::Path;
use std::process::Command;

const MODEL: &str = "Jul 23 14:28:22 063739 [ACCF6700] 0x01 -> mcmr_rcv_join_mgrp: ERR 1B11: Port 0x0002c90300001234 (node17 mlx4_0) failed to join non-existing multicast group with MGID ff12:401b:ffff::101, insufficient components specified for implicit create (comp_mask 0x10083)";

/// The exit status, and both outputs, of a line of shell that has the model log line as `$LINE`.
fn shell(line: &str) -> (i32, String) {
    let binaries = Path::new(env!("CARGO_BIN_EXE_ibmcast")).parent().unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", &format!("exec 2>&1; PATH=$0:$PATH; {line}")]).arg(binaries);
    let output = command.env("LINE", MODEL).env_remove("CLICOLOR_FORCE").output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

#[track_caller]
fn assert_gives(line: &str, status: i32, phrases: &[&str]) {
    let (actual, text) = shell(line);
    assert!(
        actual == status && phrases.iter().all(|phrase| text.contains(phrase)),
        "{line}: {actual}: {text}"
    );
    assert!(!text.contains('\x1b'), "{text:?}");
}

#[test]
fn the_model_line_is_explained_from_a_pipe_or_an_argument() {
    let story = [
        "advice",
        "node17",
        "sent to 224.0.1.1 (NTP) on the default partition, where nobody listens",
        "lacked Q_Key, TClass, FlowLabel and SL",
        "No receiver misses anything",
        "ibmcast pin add IFACE 224.0.1.1",
        "ibmcast partitions suggest FILE --group ff12:401b:ffff::101",
    ];
    assert_gives(r#"echo "$LINE" | ibmcast explain"#, 0, &story);
    assert_gives(r#"ibmcast explain "$LINE""#, 0, &story);
    assert_gives(
        r#"echo "$LINE" | sed s/::101/::ffff:ffff/ | ibmcast explain --json"#,
        1,
        &[r#""severity": "outage""#],
    );
    assert_gives("ibmcast explain status -22", 0, &["every refusal"]);
}

#[test]
fn lines_across_blocks_are_read_whole() {
    assert_gives(
        r#"yes "$LINE" | head -n 3000 | ibmcast explain"#,
        0,
        &["3000 lines: 3000 explained, 0 not read"],
    );
}

#[test]
fn a_logs_text_cannot_steer_the_terminal() {
    assert_gives(
        r#"echo "$LINE" | sed "s/node17/$(printf '\033[2J\302\233')2J/" | ibmcast explain"#,
        0,
        &[r"\u{9b}2J"],
    );
}

#[test]
fn a_reader_that_stops_early_causes_no_complaint() {
    let (_, text) = shell(
        r#"seq 3000 | sed 's/.*/&, ipoib : ALL=full ;/' | ibmcast partitions check - | head -n 1"#,
    );
    assert_eq!(text.lines().count(), 1, "{text}");
}

#[test]
fn what_is_not_a_text_file_is_refused() {
    for command in ["ibmcast explain", "ibmcast partitions check"] {
        assert_gives(&format!("{command} /no/such.log"), 2, &["/no/such.log", "o such file"]);
        assert_gives(&format!("{command} /"), 2, &["a directory"]);
        assert_gives(&format!("{command} /dev/zero"), 2, &["binary"]);
        assert_gives(&format!("{command} /bin/sh"), 2, &["binary"]);
        assert_gives(&format!("yes | tr -d '\\n' | {command} -"), 2, &["MiB"]);
    }
}

#[test]
fn a_mistake_in_partitions_conf_gives_its_line_the_groups_and_status_1() {
    let check = |flags| {
        format!("echo 'Default=0x7fff, ipoib, {flags} : ALL=full ;' | ibmcast partitions check -")
    };
    assert_gives(
        &check("rate=7 mtu=5"),
        1,
        &["standard input:1:", "`rate=7, mtu=5`", "40Gb/s  2048"],
    );
    assert_gives(&check("rate=7, mtu=5"), 0, &["40Gb/s  4096"]);
}

#[test]
fn rotated_logs_are_read_together_however_they_are_compressed() {
    let line = r#"cd "$(mktemp -d)" && : >log && for tool in gzip bzip2 xz zstd; do
        echo "$LINE" | $tool >log.$tool; done; ibmcast explain log*; rm -r "$PWD""#;
    assert_gives(line, 0, &["4 lines: 4 explained"]);
    assert_gives(
        r#"yes "$LINE" | head -n 9999 | gzip | head -c 999 | ibmcast explain"#,
        2,
        &["cannot read"],
    );
}

#[test]
fn a_value_or_a_paste_is_taken_as_an_argument_and_from_a_pipe() {
    for (text, status, phrase) in [
        ("-22", 0, "every refusal"),
        ("no-listener", 0, "no host listens"),
        ("0xc010", 0, "MLID"),
        ("MGID....ff12:401b:ffff::101\nMlid....0xC001", 0, "NTP"),
        ("-W- Port n7/P1 guid=0x7 can not join due to rate:10Gbps < group:40Gbps", 1, "n7/P1"),
    ] {
        assert_gives(&format!("ibmcast explain '{text}'"), status, &[phrase]);
        assert_gives(&format!("echo '{text}' | ibmcast explain"), status, &[phrase]);
    }
}

#[test]
fn a_log_in_which_nothing_was_understood_does_not_look_healthy() {
    assert_gives(r#"printf '%s\r' "$LINE" "$LINE" | ibmcast explain"#, 2, &["carriage returns"]);
    assert_gives("seq 100 | ibmcast explain", 2, &["nothing was understood"]);
    assert_gives("ibmcast explain --json /dev/null", 2, &[r#""understood": false"#, "empty"]);
    assert_gives(
        r#"echo "$LINE" | sed 's/1, insuff.*//' | ibmcast explain"#,
        2,
        &["1 damaged", "cut short"],
    );
    assert_gives(
        "echo '[ 1.5] Booting' | ibmcast explain",
        0,
        &["does not show that multicast works"],
    );
}

#[test]
fn suggest_never_takes_a_lost_file_for_a_site_with_none() {
    let suggest = |file: &str| format!("ibmcast partitions suggest {file} --group 224.0.1.1");
    assert_gives(
        &suggest("/dev/null"),
        0,
        &["ipoib : ALL=full", "mgid=ff12:401b:ffff::101", "SIGHUP"],
    );
    assert_gives(&suggest("/no/such.conf"), 2, &["o such file"]);
    assert_gives(
        &format!("f=$(mktemp); {} >$f; s=$?; rm $f; exit $s", suggest("$f")),
        2,
        &["also the output"],
    );
}

#[test]
fn a_terminal_gets_colour() {
    let (_, text) = shell(
        "env -u NO_COLOR -u CLICOLOR TERM=xterm script -qec 'ibmcast explain 1B19' /dev/null",
    );
    assert!(text.starts_with('\x1b') && text.contains("outage"), "{text:?}");
}

//! What mail, pagers, terminals, syslog and parallel shells do to a log.

use ibmcast_diag::log::{LogReader, Summary};

use crate::support::*;

const KERNEL: &str = "Jul 23 14:28:22 node3 kernel: ib0: multicast join failed for ff12:401b:8002:0000:0000:0000:ffff:ffff, status -110";
const REFUSAL: &str = "Jul 23 14:28:22 063739 [ACCF6700] 0x01 -> mcmr_rcv_join_mgrp: ERR 1B12: validate_more_comp_fields, validate_port_caps, or JoinState = 0 failed for MGID: ff12:401b:ffff::ffff:ffff port 0x0002c90300001234 (node17 mlx4_0), sending IB_SA_MAD_STATUS_REQ_INVALID";

/// Each group's text, with its ports' GUIDs and counts.
fn gist(summary: &Summary) -> Vec<String> {
    let groups = summary.causes.iter().flat_map(|cause| &cause.groups);
    let gist = groups.map(|group| {
        let ports: Vec<_> =
            group.ports.iter().map(|port| (&port.guid, port.occurrences.count)).collect();
        format!("{} {ports:?}", group.text)
    });
    gist.collect()
}

fn names(summary: &Summary) -> Vec<(&str, u64)> {
    let ports = summary.causes[0].groups[0].ports.iter();
    ports.map(|port| (&*port.name, port.occurrences.count)).collect()
}

fn wrapped_at_spaces(line: &str, width: usize, start: &str) -> String {
    let mut lines = vec![String::new()];
    for word in line.split(' ') {
        match lines.last_mut().unwrap() {
            last if last.is_empty() => *last += word,
            last if last.len() + word.len() < width => *last += &format!(" {word}"),
            _ => lines.push(word.into()),
        }
    }
    lines.iter().map(|line| format!("{start}{line}\n")).collect()
}

fn wrapped_at_column(line: &str, width: usize) -> String {
    line.as_bytes()
        .chunks(width)
        .map(|piece| format!("{}\n", str::from_utf8(piece).unwrap()))
        .collect()
}

#[test]
fn a_line_means_the_same_wherever_it_is_wrapped() {
    let bare = KERNEL.split("kernel: ").last().unwrap();
    for line in [MODEL, KERNEL, REFUSAL, bare] {
        let whole = read(format!("{line}\n{line}\n"));
        for width in 40..line.len() {
            let quoted = wrapped_at_spaces(line, width, "> > ");
            for text in
                [wrapped_at_spaces(line, width, ""), quoted.clone(), wrapped_at_column(line, width)]
            {
                assert_eq!(gist(&read(text.repeat(2))), gist(&whole), "\n{text}");
            }
            assert_eq!(names(&read(quoted.repeat(2))), names(&whole), "\n{quoted}");
        }
    }
}

#[test]
fn a_wrapped_line_is_read_across_blocks_and_amid_prose() {
    let prose = "Any idea what this is (it began today)?\n".repeat(70);
    let text = format!("{prose}{}{prose}", wrapped_at_spaces(REFUSAL, 72, ""));
    let mut reader = LogReader::default();
    text.split_inclusive('\n').for_each(|line| reader.read(line.as_bytes()));
    let summary = reader.finish();
    assert_eq!(
        (gist(&summary), names(&summary)),
        (gist(&read(REFUSAL)), vec![("node17 mlx4_0", 1)])
    );
    assert!(summary.lines.explained <= 5, "{:?}", summary.lines);
}

#[test]
fn a_cut_line_is_never_taken_for_another() {
    // Only -11, as the start of -110, cannot be told from a whole status.
    let kernel = KERNEL.replace("-110", "-102");
    for line in [MODEL, &kernel, REFUSAL] {
        let whole = read(line);
        let group = &whole.causes[0].groups[0];
        for (cut, mark) in (1..line.len()).flat_map(|cut| ["", ">", "..."].map(|mark| (cut, mark)))
        {
            let text = format!("{}{mark}", &line[..cut]);
            for read in read(&text).causes.iter().flat_map(|cause| &cause.groups) {
                assert!(read.mgid.is_none_or(|mgid| Some(mgid) == group.mgid), "{text}");
                assert!(read.ports.iter().all(|port| port.guid == group.ports[0].guid), "{text}");
                assert_eq!(read.logged_as, group.logged_as, "{text}");
                assert!(!read.text.contains("mask") || read.text == group.text, "{text}");
            }
        }
    }
    for end in ["ff12:401b:ffff::1", "0x0002c903", "comp_mask 0x100"] {
        let cut = &MODEL[..MODEL.find(end).unwrap() + end.len()];
        assert_eq!(read(cut).lines.damaged, 1, "{cut}");
    }
}

#[test]
fn colour_and_no_break_spaces_change_nothing() {
    for line in [MODEL, KERNEL] {
        let coloured = line
            .replace("join", "\x1b[01;31m\x1b[Kjoin\x1b[m\x1b[K")
            .replace("1B11", "\x1b[1m1B11\x1b[0m");
        for text in [coloured, line.replace(' ', "\u{a0}"), format!("{line}\r\n")] {
            assert_eq!(
                (gist(&read(&text)), names(&read(&text))),
                (gist(&read(line)), names(&read(line))),
                "{text}"
            );
        }
    }
}

#[test]
fn each_node_keeps_its_name_and_its_own_clock() {
    let message = KERNEL.split("kernel: ").last().unwrap();
    let rule = "-".repeat(15);
    let json = |host| {
        format!(
            r#"{{"_HOSTNAME":"{host}","SYSLOG_IDENTIFIER":"kernel","__REALTIME_TIMESTAMP":"1721744902000000","MESSAGE":"{message}"}}"#
        )
    };
    for (text, first) in [
        (format!("n1: [ 20.5] {message}\nn2: [ 9000.5] {message}\n"), None),
        (format!("n1: {message}\nn2: {message}\n"), None),
        (
            format!(
                "{rule}\nn1\n{rule}\n[ 20.5] {message}\n{rule}\nn2 (1)\n{rule}\n[ 9000.5] {message}\n"
            ),
            None,
        ),
        (format!("{}\n{}\n", json("n1"), json("n2")), Some("Jul 23 14:28:22")),
    ] {
        let summary = read(&text);
        assert_eq!(names(&summary), [("n1 ib0", 1), ("n2 ib0", 1)], "{text}");
        let cause = &summary.causes[0];
        assert_eq!(
            (cause.occurrences.first.map(|at| at.to_string()).as_deref(), cause.per_minute),
            (first, None)
        );
    }
    let one = read(format!("n1: [ 20.5] {message}\nn1: [ 80.5] {message}\n"));
    assert_eq!(one.causes[0].per_minute, Some(1.0));
}

#[test]
fn what_syslog_has_folded_is_counted() {
    let folded = KERNEL.replace("ib0:", "message repeated 7 times: [ ib0:") + "]";
    let again = "Jul 23 14:29:22 node3 last message repeated 7 times";
    for line in [&folded, again] {
        assert_eq!(names(&read(format!("{KERNEL}\n{line}\n"))), [("node3 ib0", 8)], "{line}");
    }
    let between = format!("{KERNEL}\nJul 23 14:28:23 node3 cron[1]: ran\n{again}\n");
    assert_eq!(names(&read(between)), [("node3 ib0", 1)]);
}

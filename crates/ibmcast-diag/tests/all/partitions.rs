//! Which line gets which finding. The lab compares the groups with those of the real OpenSM.

use ibmcast_core::Severity;
use ibmcast_diag::partitions::check;
use proptest::prelude::*;

const DEFAULT: &str = "Default=0x7fff, ipoib : ALL=full ;\n";

fn findings(file: &str) -> Vec<(usize, String)> {
    let findings = check(file.as_bytes(), false).findings.into_iter();
    findings.map(|finding| (finding.line.unwrap_or(0), finding.explanation.code)).collect()
}

#[test]
fn sound_files_have_no_finding() {
    for file in [
        "Default=0x7fff,ipoib:ALL=full;",
        "Default=0x7fff, ipoib : ALL=full ;\nA=1, ipoib : ALL_SWITCHES=full ;\nB=2 : ALL_SWITCHES, SELF=full ;",
        "  Default = 0xffff , ipoib , mtu = 5 , defmember = full : ALL , SELF ;  # all\n",
        "Default=0x7fff, ipoib : ALL=full ;\nA=0x8001, ipoib, indx0 : 0x1=full,\n  0x2=full,\n  0x3 ;\n",
        "Default=0x7fff : ALL=full ;\nDefault=0x7fff, ipoib :\n mgid=ff12:401b::1 # all hosts, IPv4\n mgid=ff12::1, Q_Key=0x5\n ALL=full ;\n",
    ] {
        assert_eq!(findings(file), [], "{file}");
    }
}

#[test]
fn each_mistake_is_reported_on_its_line() {
    for (text, line, code) in [
        ("A=1, ipoib, rate=7 mtu=5 scope=2 : ALL=full ;", 2, "flags-need-commas"),
        ("A=1, ipoib, qkey=0x5 : ALL=full ;", 2, "unknown-flag"),
        ("A=010, ipoib : ALL=full ;", 2, "octal-number"),
        ("A=1, ipoib\n : ALL=full ;", 2, "no-colon"),
        ("A=1 ipoib : ALL=full ;", 2, "bad-pkey"),
        ("A=1, ipoib, mtu=4096 : ALL=full ;", 2, "invalid-rate-or-mtu"),
        ("A=1, ipoib, rate=10 : ALL=full ;", 2, "rate-is-a-code"),
        ("A=1, ipoib, sl=3 : ALL=full ;", 2, "sl-needs-qos"),
        ("A=1, ipoib, TClass=8 : ALL=full,\nmgid=ff12:401b::1, sl=0\nNONE;", 3, "unjoinable"),
        ("A=1, ipoib : ALL=full,\nmgid=ff12:401b::1, rate=7\nNONE;", 3, "rate-or-mtu-differs"),
        ("A=1, ipoib : ALL=full,\nmgid=ff12:401b:1::1, sl=0\nNONE;", 3, "foreign-pkey"),
        ("A=1, ipoib :\nmgid=ff12:401b::1, ALL=full ;", 3, "member-after-mgid"),
        ("A=1, ipoib : ALL=full,\nmgid=ff12::1 #sl=4\nNONE;", 3, "stray-flag"),
        ("A=1 : ALL=full,\nmgid=ff12:401b::1, sl=0\nNONE;", 3, "group-without-broadcast"),
        ("A=1, ipoib : ALL=Full ;", 2, "unknown-membership"),
        ("A=1, ipoib : ALL ;", 2, "no-full-member"),
        ("A=1, ipoib : NONE ;", 2, "no-members"),
        ("A=1, ipoib : 0x1=full,\n node17 ;", 3, "bad-member"),
        ("A=1, ipoib : ALL=full\nB=2, ipoib : ALL=full ;", 3, "missing-semicolon"),
        ("A=1, ipoib :\n    ALL=full\n;\n", 4, "leftover-read"),
        ("A=1, ipoib : ALL=full ;\r\n", 2, "carriage-return"),
        ("Default=0x7fff, ipoib, mtu=5 : ALL=full ;", 2, "redefined"),
    ] {
        let found = findings(&format!("{DEFAULT}{text}"));
        assert!(found.contains(&(line, code.into())), "{text}: {found:?}");
    }
}

#[test]
fn only_a_file_with_no_definition_falls_back_on_the_default() {
    assert_eq!(check(b"# nothing\n", false).groups.len(), 1);
    assert_eq!(findings("# site\rA=1, ipoib : ALL=full ;\r"), [(0, "carriage-return".into())]);
    assert_eq!(findings("A=1, ipoib : ALL=full ;"), [(0, "no-broadcast-group".into())]);
}

#[test]
fn a_finding_is_only_advice_where_nothing_is_lost() {
    for (file, code, severity) in [
        (
            "Default=0x7fff, ipoib : ALL, SELF=full ;".to_owned(),
            "no-full-member",
            Severity::Warning,
        ),
        (format!("{DEFAULT}A=1, ipoib : ALL_CAS, SELF=full ;"), "no-full-member", Severity::Advice),
        (
            format!("{DEFAULT}A=1, ipoib, rate=3 mtu=4 scope=2 : ALL=full ;"),
            "flags-need-commas",
            Severity::Advice,
        ),
        (
            format!("{DEFAULT}A=1, ipoib, rate=3 mtu=5 : ALL=full ;"),
            "flags-need-commas",
            Severity::Warning,
        ),
        (
            format!("{DEFAULT}A=1, rate=3 ipoib : ALL_SWITCHES ;"),
            "flags-need-commas",
            Severity::Warning,
        ),
        (
            format!("{DEFAULT}A=1, ipoib, qkey=0x0b1b : ALL=full ;"),
            "unknown-flag",
            Severity::Advice,
        ),
        (format!("{DEFAULT}A=1, ipoib, qkey=0x5 : ALL=full ;"), "unknown-flag", Severity::Warning),
    ] {
        let found = check(file.as_bytes(), false).findings;
        let found: Vec<_> = found
            .iter()
            .map(|each| (each.explanation.code.as_str(), each.explanation.severity))
            .collect();
        assert_eq!(found, [(code, severity)], "{file}");
    }
}

proptest! {
    #[test]
    fn findings_stay_within_any_file(file in r"(mgid=ff12:401b::1|ipoib|ALL|0x|sl|[=,:;# \n\r0-9aé]){0,80}") {
        let lines = file.split_inclusive('\n').count();
        prop_assert!(findings(&file).iter().all(|(line, _)| *line <= lines));
    }
}

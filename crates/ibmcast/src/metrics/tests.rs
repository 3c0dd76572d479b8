use std::collections::BTreeSet;

use serde_json::json;

use super::*;

fn status(interface: &str) -> Status {
    let problem = json!({"code": "sa-silent", "severity": "outage", "text": "", "fix": null});
    let packets = json!({"kept": 11, "replayed": 12, "refused": 13, "overflowed": 14});
    let group = |state| {
        json!({"mgid": "ff12:401b:ffff::101", "address": "224.0.1.1", "roles": [],
               "state": state, "packets": packets})
    };
    serde_json::from_value(json!({
        "waiting_for": [], "unmanaged": [], "flood_drops": 15,
        "ports": [{
            "name": "mlx5_0:1", "gid": "fe80::1", "sm_lid": 1, "mlid_capacity": 1024,
            "requests": 10, "backlog": 5, "resets": 6, "unaccounted_groups": 17,
            "problems": [problem, problem],
            "results": {"succeeded": 1, "not_found": 2, "refused": 3, "unanswered": 4},
            "join_latency": {"counts": [1, 2, 0, 0, 0, 4], "total_microseconds": 20_500_000},
        }],
        "interfaces": [{
            "name": interface, "port": "mlx5_0:1", "pkey": "0xffff", "mode": "enforce",
            "carrier": true, "create_sendonly_mcast_groups": true,
            "created_groups": 7, "max_created_groups": 8, "mlids_in_use": 9, "mlid_limit": 512,
            "packets": packets, "repairs": 16, "received_groups": 18, "problems": [],
            "groups": [group("open"), group("closed"), group("open")],
        }],
    }))
    .unwrap()
}

fn text(interface: &str) -> String {
    render(Some(&status(interface))).unwrap()
}

#[test]
fn each_figure_of_the_status_reaches_its_own_series() {
    let text = text("ib0");
    for sample in [
        "up 1",
        "ready 1",
        r#"groups{interface="ib0",state="open"} 2"#,
        r#"groups{interface="ib0",state="failed"} 0"#,
        r#"created_groups{interface="ib0"} 7"#,
        r#"created_groups_limit{interface="ib0"} 8"#,
        r#"unaccounted_groups{port="mlx5_0:1"} 17"#,
        r#"received_groups{interface="ib0"} 18"#,
        r#"mlids_in_use{interface="ib0"} 9"#,
        r#"mlids_limit{interface="ib0"} 512"#,
        r#"packets_kept_total{interface="ib0"} 11"#,
        r#"packets_replayed_total{interface="ib0"} 12"#,
        r#"packets_dropped_total{interface="ib0",reason="refused"} 13"#,
        r#"packets_dropped_total{interface="ib0",reason="overflow"} 14"#,
        r#"packets_dropped_total{reason="flood"} 15"#,
        r#"repairs_total{interface="ib0"} 16"#,
        r#"sa_requests_total{port="mlx5_0:1",result="succeeded"} 1"#,
        r#"sa_requests_total{port="mlx5_0:1",result="not_found"} 2"#,
        r#"sa_requests_total{port="mlx5_0:1",result="refused"} 3"#,
        r#"sa_requests_total{port="mlx5_0:1",result="unanswered"} 4"#,
        r#"sm_changes_total{port="mlx5_0:1"} 6"#,
        r#"join_latency_seconds_bucket{port="mlx5_0:1",le="0.01"} 3"#,
        r#"join_latency_seconds_bucket{port="mlx5_0:1",le="+Inf"} 7"#,
        r#"join_latency_seconds_sum{port="mlx5_0:1"} 20.5"#,
        r#"problem{place="mlx5_0:1",code="sa-silent",severity="outage"} 1"#,
    ] {
        let line = format!("\nibmcast_{sample}\n");
        assert_eq!(text.matches(&line).count(), 1, "{sample} in {text}");
    }
    assert!(!text.contains("224.0.1.1") && !text.contains("ff12"));
}

#[test]
fn an_odd_interface_name_stays_inside_its_label() {
    let odd = text("a\"} 1\n\x1b[2J\\");
    assert_eq!(odd.lines().count(), text("ib0").lines().count());
    assert!(!odd.contains('\x1b') && !odd.contains("a\"}"), "{odd}");
}

#[test]
fn the_manual_lists_every_metric_and_the_alerts_use_no_other() {
    let names = |text: &'_ str| -> BTreeSet<String> {
        text.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_')
            .filter_map(|word| word.strip_prefix("ibmcast_"))
            .map(|name| {
                let suffixes = ["_bucket", "_sum", "_count"];
                let base = suffixes.iter().find_map(|suffix| name.strip_suffix(suffix));
                base.unwrap_or(name).to_owned()
            })
            .collect()
    };
    let exported = names(&text("ib0"));
    assert_eq!(names(include_str!("../../../../docs/deploying.md")), exported);
    assert!(names(include_str!("../../../../monitoring/alerts.yml")).is_subset(&exported));
}

//! What the daemon reads from its socket and from its predecessor.

use std::time::Instant;

use ibmcast::{ControlRequest, read_state_file};
use ibmcast_core::settings::Settings;
use ibmcast_core::{Agent, Saved};

fn agent(saved: Saved) -> Agent {
    Agent::new(Settings::default(), saved, 1, Instant::now())
}

pub(crate) fn request(line: &[u8]) -> bool {
    let Some(request) = ControlRequest::parse(line) else {
        return false;
    };
    let written = serde_json::to_vec(&request).unwrap();
    assert_eq!(ControlRequest::parse(&written).as_ref(), Some(&request));
    if let ControlRequest::AddPins(order) = request {
        let pins = order.pins();
        let refusal = agent(Saved::default()).add_pins(&pins, Instant::now());
        assert!(
            refusal.is_err() || pins.is_empty(),
            "a pin was taken for an interface that does not exist"
        );
    }
    true
}

pub(crate) fn requests() -> Vec<Vec<u8>> {
    crate::texts(&[
        r#""readiness""#,
        r#""status""#,
        r#""watch""#,
        r#""list_pins""#,
        r#""reload""#,
        r#"{"doctor":"ib0"}"#,
        r#"{"audit":"fe80::1"}"#,
        r#"{"add_pins":{"interface":"ib0","groups":["239.1.2.3"],"join":"full","tag":"7","lifetime":{"secs":9,"nanos":0}}}"#,
        r#"{"add_pins":{"interface":"ib0","groups":["mgid=ff32::1"],"join":"sendonly","tag":null}}"#,
        r#"{"pins_held":["ib0",["239.1.2.3","ff05::9"]]}"#,
        r#"{"remove_pins":{"interface":null,"groups":["ff12:401b::101"],"tag":"\u001b"}}"#,
    ])
}

pub(crate) fn state_file(bytes: &[u8]) -> bool {
    let Some(saved) = read_state_file(bytes) else {
        return false;
    };
    // What one daemon inherits and stores again, the next must find unchanged.
    let stored = agent(saved.clone()).saved();
    assert_eq!(stored.pins, saved.pins);
    let text = serde_json::to_string(&stored).unwrap();
    assert_eq!(serde_json::from_str(&text).ok(), Some(stored), "{text}");
    true
}

pub(crate) fn state_files() -> Vec<Vec<u8>> {
    crate::texts(&[
        r#"{"boot_id":""}"#,
        r#"{"boot_id":"b","qdiscs":[3,4],"pins":[{"interface":"ib0","group":"ff05::9","join":"full","tag":"7"}]}"#,
        r#"{"boot_id":"b","ends":[[{"secs":9,"nanos":0},{"interface":"ib0","group":"ff05::9","join":"full"}]],"anchors":{"ib0":{"index":3,"port_guid":1,"bond":false}}}"#,
        r#"{"boot_id":"b","direct_joins":[["fe80::1","ff12:a01c:ffff::77","sendonly"]]}"#,
    ])
}

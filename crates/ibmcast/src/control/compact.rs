//! A group on the socket, as a list of its values. Reading their names would be much of what
//! `status` does, and the derived reader takes a list in the order of the fields as well.

use ibmcast_core::status::{GroupStatus, Sender};
use serde::{Serialize, Serializer};

pub(super) fn group<S: Serializer>(group: &GroupStatus, to: S) -> Result<S::Ok, S::Error> {
    let GroupStatus { address, mgid, mlid, roles, held, state, why, sender, receivers, packets } =
        group;
    let sender = sender.as_ref().map(|Sender { uid, user, cgroup, pid, process, idle_seconds }| {
        (uid, user, cgroup, pid, process, idle_seconds)
    });
    (address, mgid, mlid, roles, held, state, why, sender, receivers, packets).serialize(to)
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use serde_json::json;

    use crate::control::Response;

    #[test]
    fn every_value_arrives_in_its_own_field() {
        let sender = json!({"uid": 1, "user": "a", "cgroup": "b", "pid": 2, "process": "c", "idle_seconds": 3});
        let named = json!({
            "address": "224.0.1.1", "mgid": "ff12:401b:ffff::101", "mlid": "0xc001", "roles": ["pin"],
            "held": "full", "state": "open", "sender": sender, "receivers": [sender],
            "why": {"code": "d", "severity": "info", "text": "e", "fix": "f"},
            "packets": {"kept": 4, "replayed": 5, "refused": 6, "overflowed": 7},
        });
        let sent = || serde_json::from_value(named.clone()).unwrap();

        let line = serde_json::to_string(&Response::Group(0, sent())).unwrap();

        let arrived = serde_json::from_str(&line).unwrap();
        assert_matches!(arrived, Response::Group(0, group) if group == sent(), "{line}");
    }
}

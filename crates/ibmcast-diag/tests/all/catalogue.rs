//! The catalogue against the source.

use std::collections::BTreeSet;
use std::fs;

use ibmcast_diag::cause::catalogue::{Source, examples};

/// The codes that the files give.
fn codes_in(files: &[&str]) -> BTreeSet<String> {
    let text: String = files.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    let text = text.replace(".says(code,", "").replace("=> rejected(", ".says(");
    let calls = text.split(".says(").skip(1);
    calls.map(|call| call.split('"').nth(1).unwrap().to_owned()).collect()
}

#[test]
fn every_code_has_an_example() {
    let sources: [(Source, &[&str]); 6] = [
        (
            Source::Daemon,
            &["../ibmcast-core/src/cause/daemon.rs", "../ibmcast-core/src/cause/node.rs"],
        ),
        (Source::Doctor, &["src/cause/node.rs"]),
        (Source::Log, &["src/cause/logged.rs", "src/cause/sm_error.rs"]),
        (Source::Partitions, &["src/cause/partitions.rs"]),
        (Source::Ping, &["src/cause/peer.rs"]),
        (Source::Fabric, &["src/cause/fabric.rs"]),
    ];
    for (source, files) in sources {
        let known = examples().into_iter().filter(|(from, _)| *from == source);
        let known: BTreeSet<_> = known.map(|(_, example)| example.code).collect();
        let given = codes_in(files);
        let missing: Vec<_> = given.difference(&known).collect();
        assert!(given.len() > 5 && missing.is_empty(), "add to cause/catalogue.rs: {missing:?}");
    }
}

//! Compiles the gate for this machine's own processor.

const GATE: &str = "../../crates/ibmcast-net/bpf";

fn main() {
    println!("cargo::rerun-if-changed={GATE}");
    println!("cargo::rerun-if-changed=src/gate/native.c");
    let mut build = cc::Build::new();
    build.file("src/gate/native.c").include(GATE).flag("-fno-strict-aliasing").warnings(false);
    build.opt_level(2).compile("gate");
}

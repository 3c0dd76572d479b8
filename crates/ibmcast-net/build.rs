//! Compiles the eBPF programs, which stable Rust cannot target, and translates the gate's header.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use bindgen::callbacks::{DeriveInfo, ParseCallbacks};

#[derive(Debug)]
struct PlainBytes;

impl ParseCallbacks for PlainBytes {
    fn add_derives(&self, _: &DeriveInfo<'_>) -> Vec<String> {
        ["FromBytes", "IntoBytes", "Immutable"].map(|name| format!("zerocopy::{name}")).into()
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=bpf");
    println!("cargo::rerun-if-env-changed=CLANG");
    let clang = env::var("CLANG").unwrap_or_else(|_| "clang".into());
    let target = match env::var("CARGO_CFG_TARGET_ENDIAN")?.as_str() {
        "big" => "bpfeb",
        _ => "bpfel",
    };
    // Debian keeps <asm/types.h> in a directory that clang does not search for this target.
    let multiarch = format!("/usr/include/{}-linux-gnu", env::consts::ARCH);
    let out = PathBuf::from(env::var("OUT_DIR")?);
    bindgen::builder()
        .header("bpf/gate.h")
        .clang_args(["-target", target, "-idirafter", &multiarch])
        .allowlist_file("bpf/gate.h")
        .derive_default(true)
        .derive_partialeq(true)
        .layout_tests(false)
        .parse_callbacks(Box::new(PlainBytes))
        .generate()?
        .write_to_file(out.join("gate.rs"))?;
    for program in ["gate", "bell"] {
        let status = Command::new(&clang)
            // Version 1 of the instruction set is what Linux 4.18 knows.
            .args(["-target", target, "-mcpu=v1", "-O2", "-g", "-Wall", "-Werror"])
            .args(["-idirafter", &multiarch, "-c", &format!("bpf/{program}.c"), "-o"])
            .arg(out.join(format!("{program}.o")))
            .status()
            .map_err(|error| {
                format!("cannot run {clang}, which the eBPF program needs: {error}")
            })?;
        if !status.success() {
            return Err(
                format!("{clang} failed on bpf/{program}.c; it needs libbpf's headers").into()
            );
        }
    }
    Ok(())
}

//! Compiles the eBPF programs, which stable Rust cannot target.

use std::env;
use std::path::PathBuf;
use std::process::Command;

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
    for program in ["gate", "bell"] {
        let status = Command::new(&clang)
            // Version 1 of the instruction set is what Linux 4.18 knows.
            .args(["-target", target, "-mcpu=v1", "-O2", "-g", "-Wall", "-Werror"])
            .args(["-idirafter", &multiarch, "-c", &format!("bpf/{program}.c"), "-o"])
            .arg(PathBuf::from(env::var("OUT_DIR")?).join(format!("{program}.o")))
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

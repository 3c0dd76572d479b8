//! Counting what a process keeps in eBPF hash maps, and crowding the tcx hook.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::fs;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

const LOAD_PROGRAM: libc::c_long = 5;
const CREATE_LINK: libc::c_long = 28;
const GET_NEXT_KEY: libc::c_long = 4;
const GET_FD_BY_ID: libc::c_long = 14;
const HASH_MAP: u64 = 1;

/// The number of entries in all the hash maps that the process has open.
pub fn bpf_map_entries(pid: u32) -> usize {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fdinfo")).expect("listing descriptors");
    let maps = descriptors.flatten().filter_map(|descriptor| {
        let about = fs::read_to_string(descriptor.path()).ok()?;
        let field = |name| {
            about.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u64>().ok())
        };
        field("map_id:").filter(|_| field("map_type:") == Some(HASH_MAP))
    });
    maps.collect::<BTreeSet<_>>().into_iter().map(entries).sum()
}

fn entries(id: u64) -> usize {
    // SAFETY: this command takes no pointer, and returns a new descriptor.
    let map = unsafe {
        let map = bpf(GET_FD_BY_ID, [id, 0, 0]);
        assert!(map >= 0, "opening map {id}");
        OwnedFd::from_raw_fd(map as i32)
    };
    let mut key = [0_u8; 512];
    let (key, mut previous, mut count) = (key.as_mut_ptr() as u64, 0, 0);
    // SAFETY: no key is longer than the 512 bytes that both pointers name, or the first is null.
    while unsafe { bpf(GET_NEXT_KEY, [map.as_raw_fd() as u64, previous, key]) } == 0 {
        previous = key;
        count += 1;
    }
    count
}

/// Attaches programs that do nothing to the interface's tcx egress hook, until it takes no more.
/// They stay until the result is dropped.
pub fn fill_tcx_egress(interface: &str) -> Vec<OwnedFd> {
    const CLASSIFIER: u64 = 3;
    const TCX_EGRESS: u64 = 47;
    /// `r0 = TCX_NEXT; exit`
    const INSTRUCTIONS: [u64; 2] = [0xffff_ffff_0000_00b7, 0x95];
    let index = u64::from(nix::net::if_::if_nametoindex(interface).expect("the interface"));
    let (instructions, licence) = (INSTRUCTIONS.as_ptr() as u64, c"MIT".as_ptr() as u64);
    let attach_one = || {
        // SAFETY: the two pointers are to constants, and each command returns a new descriptor.
        unsafe {
            let program = bpf(LOAD_PROGRAM, [CLASSIFIER | 2 << 32, instructions, licence]);
            assert!(program >= 0, "loading a program");
            let program = OwnedFd::from_raw_fd(program as i32);
            let link = bpf(CREATE_LINK, [program.as_raw_fd() as u64 | index << 32, TCX_EGRESS, 0]);
            (link >= 0).then(|| OwnedFd::from_raw_fd(link as i32))
        }
    };
    std::iter::from_fn(attach_one).collect()
}

/// # Safety
/// Any pointer among the `attributes` must be valid for the command.
unsafe fn bpf(command: libc::c_long, attributes: [u64; 3]) -> libc::c_long {
    // SAFETY: the attributes are live for the call, and the caller vouches for what they point to.
    unsafe { libc::syscall(libc::SYS_bpf, command, attributes.as_ptr(), size_of_val(&attributes)) }
}

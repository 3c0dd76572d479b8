//! The kernel's helpers, as the natively compiled gate calls them.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_long, c_void};
use std::slice;
use std::time::Duration;

use ibmcast_core::IfIndex;

use super::maps::Maps;
use super::{REDIRECT, Socket};

/// One packet's pass through the gate.
pub(super) struct Call {
    pub(super) maps: Maps,
    pub(super) now: Duration,
    pub(super) socket: Socket,
    pub(super) frame: Vec<u8>,
    /// The frames that the gate has copied to the tap.
    pub(super) copies: Vec<Vec<u8>>,
}

thread_local! {
    static CALL: RefCell<Option<Call>> = const { RefCell::new(None) };
}

unsafe extern "C" {
    safe fn gate_run(ifindex: u32, length: u32, tc_index: &mut u32) -> i32;
}

/// Runs the gate, and gives its verdict.
pub(super) fn run(index: IfIndex, tc_index: &mut u32, call: Call) -> (i32, Call) {
    let length = call.frame.len() as u32;
    CALL.set(Some(call));
    let verdict = gate_run(index.0, length, tc_index);
    (verdict, CALL.take().expect("just set"))
}

fn with<T>(work: impl FnOnce(&mut Call) -> T) -> T {
    CALL.with_borrow_mut(|call| work(call.as_mut().expect("the gate is running")))
}

/// # Safety
/// `map` is a string such as `&flows`, and `key` has so many bytes.
unsafe fn entry<'a>(map: *const c_char, key: *const u8, size: u32) -> (&'a [u8], &'a [u8]) {
    // SAFETY: as the caller promises.
    unsafe { (&CStr::from_ptr(map).to_bytes()[1..], slice::from_raw_parts(key, size as usize)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gate_lookup(
    map: *const c_char,
    key: *const u8,
    key_size: u32,
    _value_size: u32,
    array: bool,
) -> *mut u8 {
    // SAFETY: native.c takes the name and the size from the map's definition.
    let (map, key) = unsafe { entry(map, key, key_size) };
    with(|call| call.maps.named(map).place(key, array))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gate_create(
    map: *const c_char,
    key: *const u8,
    key_size: u32,
    value_size: u32,
    value: *const u8,
) {
    // SAFETY: native.c takes the name and the sizes from the map's definition.
    let ((map, key), value) =
        unsafe { (entry(map, key, key_size), slice::from_raw_parts(value, value_size as usize)) };
    with(|call| call.maps.named(map).create(key, value));
}

#[unsafe(no_mangle)]
extern "C" fn bpf_ktime_get_ns() -> u64 {
    with(|call| call.now.as_nanos() as u64)
}

#[unsafe(no_mangle)]
extern "C" fn bpf_get_socket_cookie(_: *mut c_void) -> u64 {
    with(|call| call.socket.cookie)
}

#[unsafe(no_mangle)]
extern "C" fn bpf_get_socket_uid(_: *mut c_void) -> u32 {
    with(|call| call.socket.owner.0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bpf_skb_load_bytes(_: *mut c_void, at: u32, to: *mut u8, size: u32) -> c_long {
    with(|call| {
        let bytes = call.frame.get(at as usize..(at + size) as usize);
        // SAFETY: the verifier has accepted the same code, so `to` has room for `size` bytes.
        bytes.map(|bytes| unsafe { to.copy_from(bytes.as_ptr(), bytes.len()) }).map_or(-1, |()| 0)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bpf_skb_store_bytes(
    _: *mut c_void,
    at: u32,
    from: *const u8,
    size: u32,
    _flags: u64,
) -> c_long {
    // SAFETY: the verifier has accepted the same code, so `from` has `size` bytes.
    let bytes = unsafe { slice::from_raw_parts(from, size as usize) };
    with(|call| call.frame[at as usize..][..bytes.len()].copy_from_slice(bytes));
    0
}

#[unsafe(no_mangle)]
extern "C" fn bpf_redirect(_ifindex: u32, _flags: u64) -> c_long {
    REDIRECT.into()
}

#[unsafe(no_mangle)]
extern "C" fn bpf_clone_redirect(_: *mut c_void, _ifindex: u32, _flags: u64) -> c_long {
    with(|call| call.copies.push(call.frame.clone()));
    0
}

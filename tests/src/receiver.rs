//! Receivers: a socket that has joined a group, and a thread that counts what arrives.

use std::collections::HashMap;
use std::io::{self, Read};
use std::net::{IpAddr, Shutdown, SocketAddr, SocketAddrV6};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::net::if_::if_nametoindex;
use nix::sys::socket::{setsockopt, sockopt};
use socket2::{Domain, InterfaceIndexOrAddress, Socket, Type};
use zerocopy::FromBytes;

use crate::clock::poll;
use crate::datagram::{PORT, Stamp};
use crate::now;

/// So large that no loss is ever the socket's.
const BUFFER_BYTES: usize = 64 << 20;

/// What a receiver got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Datagrams, each counted once.
    pub received: u64,
    /// Those that came after a later one of the same sender.
    pub reordered: u64,
    /// Further copies.
    pub duplicates: u64,
    /// To the first arrival, from its sender's first `sendto`.
    pub first_latency: Option<Duration>,
    /// The longest time between two arrivals.
    pub longest_gap: Duration,
    /// When the latest came. See [`crate::now`].
    pub last_arrival: Option<Duration>,
}

#[derive(Debug, Default)]
struct Counter {
    tally: Tally,
    /// For each sender, which sequence numbers have arrived, up to the highest.
    seen: HashMap<u64, Vec<bool>>,
}

impl Counter {
    fn count(&mut self, stamp: Stamp, time: Duration) {
        let tally = &mut self.tally;
        let seen = self.seen.entry(stamp.started_ns).or_default();
        let sequence = stamp.sequence as usize;
        match seen.get(sequence) {
            Some(true) => {
                tally.duplicates += 1;
                return;
            }
            Some(false) => tally.reordered += 1,
            None => seen.resize(sequence + 1, false),
        }
        seen[sequence] = true;
        tally.received += 1;
        tally
            .first_latency
            .get_or_insert(time.saturating_sub(Duration::from_nanos(stamp.started_ns)));
        if let Some(previous) = tally.last_arrival.replace(time) {
            tally.longest_gap = tally.longest_gap.max(time - previous);
        }
    }
}

/// A member of a group, which leaves when dropped.
#[derive(Debug)]
#[must_use = "dropping a receiver leaves its group"]
pub struct Receiver {
    socket: Arc<Socket>,
    counter: Arc<Mutex<Counter>>,
    thread: Option<JoinHandle<()>>,
}

impl Receiver {
    /// Joins in the calling thread's network namespace.
    pub(crate) fn join(interface: &str, group: IpAddr) -> io::Result<Self> {
        let socket = Arc::new(open_socket(interface, group)?);
        let counter = Arc::default();
        let thread = thread::spawn({
            let (socket, counter) = (Arc::clone(&socket), Arc::clone(&counter));
            move || receive(&socket, &counter)
        });
        Ok(Self { socket, counter, thread: Some(thread) })
    }

    /// What has arrived so far.
    pub fn tally(&self) -> Tally {
        lock(&self.counter).tally
    }

    /// Returns the tally and starts another. Duplicates of earlier datagrams are still noticed.
    pub fn take_tally(&self) -> Tally {
        std::mem::take(&mut lock(&self.counter).tally)
    }

    /// Waits until `count` datagrams have arrived. Panics with the tally after `timeout`.
    #[track_caller]
    pub fn wait_for(&self, count: u64, timeout: Duration) -> Tally {
        let arrived = poll(timeout, || self.tally().received >= count).is_some();
        let tally = self.tally();
        assert!(arrived, "{count} datagrams did not arrive within {timeout:?}: {tally:?}");
        tally
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        // On an unconnected socket this reports an error, and still wakes the reader.
        let _ = self.socket.shutdown(Shutdown::Read);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn lock(counter: &Mutex<Counter>) -> MutexGuard<'_, Counter> {
    counter.lock().unwrap_or_else(PoisonError::into_inner)
}

fn open_socket(interface: &str, group: IpAddr) -> io::Result<Socket> {
    let index = if_nametoindex(interface)?;
    let socket = Socket::new(Domain::for_address((group, PORT).into()), Type::DGRAM, None)?;
    socket.set_reuse_address(true)?;
    socket.bind_device(Some(interface.as_bytes()))?;
    setsockopt(&socket, sockopt::RcvBufForce, &BUFFER_BYTES)?;
    match group {
        IpAddr::V4(group) => {
            socket.bind(&SocketAddr::from((group, PORT)).into())?;
            socket.join_multicast_v4_n(&group, &InterfaceIndexOrAddress::Index(index))?;
        }
        IpAddr::V6(group) => {
            socket.bind(&SocketAddrV6::new(group, PORT, 0, index).into())?;
            socket.join_multicast_v6(&group, index)?;
        }
    }
    Ok(socket)
}

fn receive(mut socket: &Socket, counter: &Mutex<Counter>) {
    take_real_time_priority();
    let mut buffer = [0; size_of::<Stamp>()];
    loop {
        match socket.read(&mut buffer).expect("receiving a datagram") {
            0 => return,
            length => {
                if let Ok(stamp) = Stamp::read_from_bytes(&buffer[..length]) {
                    lock(counter).count(stamp, now());
                }
            }
        }
    }
}

/// Stands in for the processor that a receiver on another host has to itself.
#[allow(unsafe_code, reason = "nix has no wrapper for this call")]
fn take_real_time_priority() {
    let parameters = libc::sched_param { sched_priority: 40 };
    // SAFETY: the call only reads `parameters`, which outlives it.
    let result = unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO, &raw const parameters) };
    assert_eq!(result, 0, "{}", io::Error::last_os_error());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::millis;

    #[test]
    fn order_and_copies_are_judged_for_each_sender() {
        let mut counter = Counter::default();
        for (started_ns, sequence, time) in [(0, 0, 3), (0, 2, 4), (0, 1, 5), (0, 2, 6), (7, 0, 15)]
        {
            counter.count(Stamp { started_ns, sequence }, millis(time));
        }
        let expected = Tally {
            received: 4,
            reordered: 1,
            duplicates: 1,
            first_latency: Some(millis(3)),
            longest_gap: millis(10),
            last_arrival: Some(millis(15)),
        };
        assert_eq!(counter.tally, expected);
    }
}

//! Receivers: a socket that has joined a group, and a thread that counts what arrives.

use std::collections::HashMap;
use std::io;
use std::mem::MaybeUninit;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr};
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::net::if_::if_nametoindex;
use nix::sys::socket::{MsgFlags, recv, setsockopt, sockopt};
use socket2::{Domain, InterfaceIndexOrAddress, Socket, Type};
use zerocopy::FromBytes;

use crate::clock::poll;
use crate::datagram::{PORT, Stamp};
use crate::priority::{Priority, take_real_time_priority};
use crate::record::address_after;
use crate::{now, sleep};

/// So large that no loss is ever the socket's.
const BUFFER_BYTES: usize = 64 << 20;
/// The default of `igmp_max_memberships`.
const GROUPS_PER_SOCKET: usize = 20;
/// Datagrams that come closer together than this are read in batches this far apart. A switch of
/// process for each one would cost the emulator more than the datagram does.
const BATCH: Duration = Duration::from_micros(500);

/// What a receiver got. In dense traffic its times can be late by half a millisecond.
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

/// A datagram's first copy.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    /// Tells senders apart: see [`crate::Sent::started`].
    pub sender_started: Duration,
    /// Its number, from 0.
    pub sequence: u64,
    /// How long it took from its `sendto`.
    pub delay: Duration,
}

#[derive(Debug, Default)]
struct Counter {
    tally: Tally,
    arrivals: Vec<Arrival>,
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
        let delay = time.saturating_sub(Duration::from_nanos(stamp.sent_ns));
        let sender_started = Duration::from_nanos(stamp.started_ns);
        self.arrivals.push(Arrival { sender_started, sequence: stamp.sequence, delay });
        tally.first_latency.get_or_insert(time.saturating_sub(sender_started));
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
    /// Sockets that only hold memberships, since one can hold but a few.
    members: Vec<Socket>,
}

impl Receiver {
    /// Joins in the calling thread's network namespace.
    pub(crate) fn join(interface: &str, group: IpAddr) -> io::Result<Self> {
        let receiver = Self::bind(interface, group)?;
        join_group(&receiver.socket, interface, group)?;
        Ok(receiver)
    }

    /// Takes whatever comes to the interface in `first`'s family, and joins `count` groups from it.
    pub(crate) fn join_many(interface: &str, first: IpAddr, count: u32) -> io::Result<Self> {
        let any: IpAddr = match first {
            IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let mut receiver = Self::bind(interface, any)?;
        receiver.members = join_groups(interface, first, count)?;
        Ok(receiver)
    }

    fn bind(interface: &str, address: IpAddr) -> io::Result<Self> {
        let socket = Arc::new(open_socket(interface, address)?);
        let counter = Arc::default();
        let thread = thread::spawn({
            let (socket, counter) = (Arc::clone(&socket), Arc::clone(&counter));
            move || receive(&socket, &counter)
        });
        Ok(Self { socket, counter, thread: Some(thread), members: Vec::new() })
    }

    /// What has arrived so far.
    pub fn tally(&self) -> Tally {
        count_arrivals(&self.socket, &self.counter).tally
    }

    /// Every datagram since it joined.
    pub fn arrivals(&self) -> Vec<Arrival> {
        count_arrivals(&self.socket, &self.counter).arrivals.clone()
    }

    /// Returns the tally and starts another. Duplicates of earlier datagrams are still noticed.
    pub fn take_tally(&self) -> Tally {
        std::mem::take(&mut count_arrivals(&self.socket, &self.counter).tally)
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

fn count_arrivals<'a>(socket: &Socket, counter: &'a Mutex<Counter>) -> MutexGuard<'a, Counter> {
    let mut counter = counter.lock().unwrap_or_else(PoisonError::into_inner);
    let mut buffer = [0; size_of::<Stamp>()];
    while let Ok(length) = recv(socket.as_raw_fd(), &mut buffer, MsgFlags::MSG_DONTWAIT) {
        if let Ok(stamp) = Stamp::read_from_bytes(&buffer[..length]) {
            counter.count(stamp, now());
        }
    }
    counter
}

fn udp_socket(like: IpAddr) -> io::Result<Socket> {
    Socket::new(Domain::for_address((like, PORT).into()), Type::DGRAM, None)
}

fn open_socket(interface: &str, address: IpAddr) -> io::Result<Socket> {
    let socket = udp_socket(address)?;
    socket.set_reuse_address(true)?;
    socket.bind_device(Some(interface.as_bytes()))?;
    setsockopt(&socket, sockopt::RcvBufForce, &BUFFER_BYTES)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.bind(&SocketAddr::from((address, PORT)).into())?;
    Ok(socket)
}

/// Returns the sockets that hold the memberships of `count` groups from `first` on.
pub(crate) fn join_groups(interface: &str, first: IpAddr, count: u32) -> io::Result<Vec<Socket>> {
    let groups: Vec<_> = (0..count).map(|offset| address_after(first, offset)).collect();
    let join = |some: &[IpAddr]| {
        let member = udp_socket(first)?;
        some.iter().try_for_each(|group| join_group(&member, interface, *group)).map(|()| member)
    };
    groups.chunks(GROUPS_PER_SOCKET).map(join).collect()
}

fn join_group(socket: &Socket, interface: &str, group: IpAddr) -> io::Result<()> {
    let index = if_nametoindex(interface)?;
    match group {
        IpAddr::V4(group) => {
            socket.join_multicast_v4_n(&group, &InterfaceIndexOrAddress::Index(index))
        }
        IpAddr::V6(group) => socket.join_multicast_v6(&group, index),
    }
}

fn receive(socket: &Socket, counter: &Mutex<Counter>) {
    take_real_time_priority(Priority::Receiver);
    let mut waiting_since = Duration::ZERO;
    while socket.peek(&mut [MaybeUninit::uninit()]).expect("waiting for a datagram") > 0 {
        let dense = now() - waiting_since < BATCH;
        drop(count_arrivals(socket, counter));
        if dense {
            sleep(BATCH);
        }
        waiting_since = now();
    }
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
            counter.count(Stamp { started_ns, sent_ns: 2_000_000, sequence }, millis(time));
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
        let delays: Vec<_> = counter.arrivals.iter().map(|arrival| arrival.delay).collect();
        assert_eq!(delays, [1, 2, 3, 13].map(millis));
    }
}

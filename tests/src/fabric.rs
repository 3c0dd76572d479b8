//! The fabric module: loading it, its faults and its counters.

use std::fmt::Display;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crate::process::{Output, run};
use crate::wire::{self, Event, Wire};
use crate::{Hop, Tree, eventually, secs, sleep, umad};

pub(crate) const MODULE: &str = "/lab/simib.ko";
const PARAMETERS: &str = "/sys/module/simib/parameters";
const WIRE_LOG: &str = "/sys/kernel/debug/simib/wire";

/// What happens to the answer to a Get from user space.
#[derive(Clone, Copy, Debug)]
pub enum Garble {
    /// Nothing.
    None = 0,
    /// It ends after the MGID. The kernel pads it with zeros.
    Short = 1,
    /// It is sent twice.
    Doubled = 2,
    /// It names another MGID.
    OtherMgid = 3,
    /// It comes from a LID that is not the SM's.
    OtherLid = 4,
}

/// What becomes of a question for the SM's activity count.
#[derive(Clone, Copy, Debug)]
pub enum Activity {
    /// OpenSM answers it.
    Shown = 0,
    /// It is lost.
    Ignored = 1,
    /// The count in the answer is always 0.
    Frozen = 2,
}

/// How an adapter differs from the lab's usual one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Oddity {
    /// It sends no SMP, and no packet without a GRH. OpenSM's paths have none, so it has no unicast.
    VirtualFunction,
    /// Its SMPs go through a second device with the same GUID and no verbs, as on a ConnectX-8.
    SecondDevice,
}

/// The adapters, their cables and the switches.
#[derive(Debug)]
pub struct Fabric {
    adapters: usize,
    dual_port: bool,
    mlids: usize,
    tree: Option<Tree>,
    odd_adapters: Vec<(usize, Oddity)>,
    events: Mutex<Vec<Event>>,
}

impl Fabric {
    /// The usual size of the switch's multicast forwarding table.
    pub const MLIDS: usize = 1024;

    pub(crate) fn new(
        adapters: usize,
        dual_port: bool,
        mlids: usize,
        tree: Option<Tree>,
        odd_adapters: Vec<(usize, Oddity)>,
    ) -> Self {
        Self { adapters, dual_port, mlids, tree, odd_adapters, events: Mutex::default() }
    }

    pub(crate) fn ports(&self) -> usize {
        self.adapters + usize::from(self.dual_port)
    }

    pub(crate) fn is_loaded(&self) -> bool {
        Path::new(PARAMETERS).exists()
    }

    pub(crate) fn load(&self) {
        let those_with = |wanted| {
            let odd = self.odd_adapters.iter().filter(|(_, oddity)| *oddity == wanted);
            odd.map(|(adapter, _)| 1 << adapter).sum::<u32>()
        };
        run(Command::new("insmod")
            .arg(MODULE)
            .args([
                format!("adapters={}", self.adapters),
                format!("dual_port={}", u8::from(self.dual_port)),
                format!("mlids={}", self.mlids),
                format!("virtual_functions={}", those_with(Oddity::VirtualFunction)),
                format!("twins={}", those_with(Oddity::SecondDevice)),
            ])
            .args(self.tree.iter().flat_map(|tree| tree.module_options())));
    }

    pub(crate) fn unload(&self) -> Output {
        Output::of(Command::new("rmmod").arg("simib"))
    }

    /// Waits until an SM has activated every port that is plugged in.
    #[track_caller]
    pub fn wait_until_active(&self) {
        eventually(secs(60), "the SM activates every port", || {
            (0..self.ports()).all(|port| {
                let state = umad::port_attribute(port, "state").expect("reading a port's state");
                state.ends_with("ACTIVE") || state.ends_with("DOWN")
            })
        });
    }

    /// The adapter's P_Key table.
    pub fn pkeys(&self, adapter: usize) -> Vec<u16> {
        let entry = |index| umad::port_attribute(adapter, &format!("pkeys/{index}")).ok();
        let entries = (0..).map_while(entry);
        entries.map(|text| u16::from_str_radix(&text[2..], 16).expect("a P_Key")).collect()
    }

    /// Delays every answer of the SA.
    pub fn delay_sa(&self, delay: Duration) {
        set("sa_delay_us", delay.as_micros());
    }

    /// What [`Self::delay_sa`] has set.
    pub fn sa_delay(&self) -> Duration {
        Duration::from_micros(get("sa_delay_us")[0].into())
    }

    /// Delays every write to the switch's multicast table, as a larger fabric would.
    pub fn delay_switch_programming(&self, delay: Duration) {
        set("mft_delay_us", delay.as_micros());
    }

    /// Loses the next requests to the SA.
    pub fn drop_sa_requests(&self, count: u32) {
        set("sa_drop", count);
    }

    /// Loses a share of all requests to the SA, by a seeded draw.
    pub fn drop_sa_percent(&self, percent: u8) {
        set("sa_drop_percent", percent);
    }

    /// Plays an SM without SendOnlyFullMember.
    pub fn refuse_sendonly_full(&self, refuse: bool) {
        set("sa_no_sendonly_full", u8::from(refuse));
    }

    /// Plays an SM that lets a port into so many groups, counting those that it is in already.
    pub fn cap_groups_per_port(&self, cap: Option<u32>) {
        set("sa_group_cap", cap.unwrap_or(0));
    }

    /// Plays an SM that never answers a GetTable.
    pub fn ignore_table_queries(&self, ignore: bool) {
        set("sa_no_tables", u8::from(ignore));
    }

    /// Loses every Get of a member record, as mlx4 does with SR-IOV.
    pub fn drop_member_gets(&self, drop: bool) {
        set("sa_no_member_gets", u8::from(drop));
    }

    /// Answers user space as opa-fm does: 0x0400 to a Get of a group with several members, no bit
    /// for SendOnlyFullMember, no links, and MTU code 7 in place of 5. New groups get MLIDs from the
    /// top of the table, and a sender's packets are lost for 1.1 s after its join.
    pub fn play_opa_fm(&self, answer: bool) {
        set("sa_opa", u8::from(answer));
    }

    /// Plays an SA that does not show how busy its SM is.
    pub fn show_sm_activity(&self, activity: Activity) {
        set("sa_activity", activity as u8);
    }

    /// Takes one port out of one switch's entry for the MLID, and keeps it out.
    pub fn corrupt_forwarding(&self, mlid: u16, hop: Hop) {
        let (switch, port) = hop.switch_and_port(self.tree);
        set("mft_stuck", format!("{switch} {mlid} {port}"));
    }

    /// Ends [`Self::corrupt_forwarding`]. The entry stays wrong until the SM writes it again.
    pub fn stop_corrupting_forwarding(&self) {
        set("mft_stuck", "none");
    }

    /// Makes these switches answer no SMP but OpenSM's. 0 is the only one or the spine, and the
    /// leaves follow.
    pub fn ignore_smps_at(&self, switches: &[usize]) {
        set("smps_ignored", switches.iter().map(|switch| 1 << switch).sum::<u32>());
    }

    /// How many subnet management requests (SMPs) have been sent, by the SM or anybody else.
    pub fn smps(&self) -> u32 {
        get("smps_sent")[0]
    }

    /// Spoils the answers to Gets from user space, other than for paths.
    pub fn garble_answers(&self, garble: Garble) {
        set("sa_garble", garble as u8);
    }

    /// Adds every multicast packet to the wire log.
    pub fn log_packets(&self, log: bool) {
        set("log_packets", u8::from(log));
    }

    /// Tells the adapter's users to join their groups again, as a new SM does. The SM keeps its
    /// records.
    pub fn ask_to_reregister(&self, adapter: usize) {
        set("reregister", adapter);
    }

    /// Pulls the adapter's cable.
    pub fn unplug(&self, adapter: usize) {
        set("link_down", get("link_down")[0] | 1 << adapter);
    }

    /// Puts the adapter's cable back.
    pub fn plug(&self, adapter: usize) {
        set("link_down", get("link_down")[0] & !(1 << adapter));
    }

    /// Makes the adapter's link come up again at 2.5 Gb/s, or at its usual 40.
    pub fn slow_link(&self, adapter: usize, slow: bool) {
        self.retrain("link_slow", adapter, slow);
    }

    /// Makes the adapter's link come up again with an MTU of 1024, or with its usual 4096.
    pub fn small_mtu(&self, adapter: usize, small: bool) {
        self.retrain("link_small_mtu", adapter, small);
    }

    fn retrain(&self, fault: &str, adapter: usize, on: bool) {
        self.unplug(adapter);
        set(fault, get(fault)[0] & !(1 << adapter) | u32::from(on) << adapter);
        // The SM must see the port go before it will forget its memberships.
        sleep(secs(1));
        self.plug(adapter);
        self.wait_until_active();
    }

    /// Loses all multicast but broadcasts between these adapters, and nobody else's.
    pub fn cut_multicast_between(&self, adapters: &[usize]) {
        set("multicast_cut", adapters.iter().map(|adapter| 1 << adapter).sum::<u32>());
    }

    /// Sets every port's count of symbol errors.
    pub fn count_symbol_errors(&self, count: u16) {
        set("symbol_errors", count);
    }

    /// For each adapter, the packets that found its receive ring full.
    pub fn ring_losses(&self) -> Vec<u32> {
        get("ring_losses")[..self.ports()].to_vec()
    }

    pub(crate) fn wire_overflows(&self) -> u32 {
        get("wire_overflows")[0]
    }

    pub(crate) fn wire(&self) -> Wire {
        let mut events = self.events.lock().unwrap_or_else(PoisonError::into_inner);
        events.extend(wire::decode(&fs::read(WIRE_LOG).expect("reading the wire log")));
        Wire { events: events.clone() }
    }
}

fn set(parameter: &str, value: impl Display) {
    fs::write(format!("{PARAMETERS}/{parameter}"), value.to_string())
        .expect("setting a knob of the fabric");
}

fn get(parameter: &str) -> Vec<u32> {
    let text = fs::read_to_string(format!("{PARAMETERS}/{parameter}"))
        .expect("reading a counter of the fabric");
    text.trim().split(',').map(|number| number.parse().expect("a number")).collect()
}

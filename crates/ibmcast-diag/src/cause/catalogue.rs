//! An example of every cause, for looking up a code and for checking that each fix has a trial.

use std::time::Duration;

use ibmcast_core::cause::NodeCause;
use ibmcast_core::settings::{Mode, Origin, Percent, Policy};
use ibmcast_core::status::Explanation;
use ibmcast_core::{Cause, GroupName, Uid};
use ibmcast_proto::{
    ChosenAttributes, Difference, Gid, GroupAttributes, Lid, Mgid, Mlid, Mtu, PKey, QKey, Rate,
    SaStatus,
};

use super::{ErrCode, FabricCause, Lint, Logged, Loss, NoSmps, NodeFault, PeerCause};
use crate::fabric::Break;

/// Who gives a cause. One code can have several sources, each with a fix of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// The daemon, in its log and in `status`, and `doctor` where it finds the same.
    Daemon,
    /// `doctor`
    Doctor,
    /// `explain`
    Log,
    /// `partitions check`
    Partitions,
    /// `ping`
    Ping,
    /// `fabric`
    Fabric,
}

impl Source {
    /// Where users meet its causes.
    pub fn commands(self) -> &'static str {
        match self {
            Self::Daemon => "the daemon's log, status, watch or doctor",
            Self::Doctor => "doctor",
            Self::Log => "explain",
            Self::Partitions => "partitions check",
            Self::Ping => "ping",
            Self::Fabric => "fabric groups or fabric check",
        }
    }
}

const PKEY: PKey = PKey(0x0001);
const SLOW: Rate = Rate::from_code(3);
const FAST: Rate = Rate::from_code(7);
const MLID: Mlid = Mlid::new(0xc001).unwrap();

/// One example of each code that a source gives, with made-up values.
pub fn examples() -> Vec<(Source, Explanation)> {
    let sources = [
        (Source::Daemon, daemon()),
        (Source::Doctor, doctor()),
        (Source::Log, log()),
        (Source::Partitions, partitions()),
        (Source::Ping, ping()),
        (Source::Fabric, fabric()),
    ];
    let labelled = |(source, all): (_, Vec<_>)| all.into_iter().map(move |each| (source, each));
    sources.into_iter().flat_map(labelled).collect()
}

fn broadcast() -> Mgid {
    Mgid::broadcast_of(PKEY)
}

fn group(address: [u8; 4]) -> Mgid {
    Mgid::for_address(address.into(), broadcast())
}

fn ntp() -> Mgid {
    group([224, 0, 1, 1])
}

fn differences() -> Vec<Difference> {
    let chosen = ChosenAttributes { qkey: Some(QKey(0x1234)), ..ChosenAttributes::default() };
    chosen.differences(&GroupAttributes::IPOIB_DEFAULT)
}

#[rustfmt::skip]
fn daemon() -> Vec<Explanation> {
    use Cause::*;
    let (status, reason) = (SaStatus::INVALID, || "REASON".to_owned());
    let observed = |policy, member| Observed { policy, member };
    let origin = || Origin::File { name: "ibmcast.toml".into(), line: 3 };
    [
        JoinedOrCreated, JoinedExisting, JoinedAsFullMember, JoinedByDriver, ReceivedHere, Pinned,
        Undecided, observed(Policy::Drop, false), observed(Policy::Create, true),
        observed(Policy::Create, false), observed(Policy::JoinExisting, false), Expired,
        NoListener, NoListenerByRule, NoNeighbour, DroppedByRule, ReserveReached(Percent::HALF),
        CapReached(1024), TooManyGroups(Uid(1000), ibmcast_core::limits::FlowLimit::Undecided), NoCarrier, NoAnswer,
        CreationRefused, JoinRefused, NoMember, Unjoinable(differences()), Repaired, Recovered,
        RepairRefused(status), Moved { kernel: MLID, sa: const { Mlid::new(0xc002).unwrap() } },
        PinHeld(MLID), Unpinned, PinElsewhere(broadcast()), PinRefused(status),
        PinValuesDiffer(differences()),
        WouldRefuse(Box::new(NoListener)), Found(Mode::Enforce), Gone, NoGate(reason()), NoAdapter(reason()), CannotHold(reason()),
        NotInPartition(PKEY), NoBroadcastGroup(PKEY), BroadcastCreated(GroupAttributes::IPOIB_DEFAULT),
        BroadcastRefused(status), ValuesInherited(PKEY, differences()),
        Received(1, GroupName::Address([224, 0, 1, 1].into())),
        ManyReceived { groups: 300, table_size: Some(1024) }, Unaccounted { groups: 3, many: false },
        Node(NodeCause::LinkTooSlow { group: broadcast(), port: SLOW, needed: FAST }),
        Node(NodeCause::MtuTooSmall { group: broadcast(), port: Mtu::from_code(4), needed: Mtu::from_code(5) }),
        PortDown, PortReset, NoSm, SaSilent, SaBack, NoSendonlyJoins, TableSizeUnknown, OmniPath, SwitchesTooLate,
        ReloadFailed(None), SectionUnmatched("IFACE".into(), origin()),
        PinUnmatched("IFACE".into(), Some(origin())),
    ]
    .map(|cause| cause.explain(None))
    .into()
}

#[rustfmt::skip]
fn doctor() -> Vec<Explanation> {
    use NodeFault::*;
    let (interface, path, reason) = (|| "IFACE".to_owned(), || "DEVICE".to_owned(), || "REASON".to_owned());
    let port = Gid::from_octets(0xfe80_0000_0000_0000_0000_0000_0000_0001_u128.to_be_bytes());
    let connected = |failed_sends| ConnectedMode { interface: interface(), mtu: 65520, limit: 2044, failed_sends };
    let (capacity, receivers, senders) = (1024, 5, 400);
    [
        NoAdapter, NoInterface, ModuleMissing("ib_ipoib"), DeviceMissing { path: path(), reason: reason() },
        DeviceForRootOnly(path()), NotRoot, LibraryMissing("libibumad"), ProviderMissing("ADAPTER".into()),
        AdapterUnusable(reason()),
        LinkDown, NoSm, SaSilent, PortErrors(vec![("symbol_error", 4711)]),
        InterfaceDown(interface()), PKeyUnset, NotInPartition { pkey: PKEY, port },
        LimitedMember { pkey: PKEY, port }, SuboptimalRate { port: FAST, group: SLOW },
        NoCarrier(interface()), connected(0), connected(3),
        StalePKey { interface: interface(), group: ntp(), pkey: PKey(0x8002) },
        NotListed([224, 0, 1, 1].into()), MembershipLost { interface: interface(), group: ntp() },
        MlidsLow { used: 600, capacity, reserve: Percent::HALF, receivers, senders },
        MlidsExhausted { capacity, receivers, senders },
        DaemonHung, DaemonStopped, SettingsInvalid(reason()), PinNotHeld(ntp()),
    ]
    .map(|fault| fault.explain())
    .into()
}

#[rustfmt::skip]
fn log() -> Vec<Explanation> {
    use Logged::*;
    let sm = |code| Sm(ErrCode(code), None);
    let failed = |status| JoinFailed { status, sendonly: false };
    let of_any_group = [
        0x1b10, 0x1b11, 0x1b12, 0x1b14, 0x1b19, 0x1b1b, 0x1b1a, 0x1b1c, 0x1b26, 0x1b01, 0x1b25, 0x1b13,
        0x1b18, 0x1b40, 0x1b02, 0x4c05, 0x1a04, 0x1b06, 0x0a06, 0x0512, 0x3113,
    ]
    .map(sm)
    .into_iter()
    .chain([
        FileRejected(Some(7)), GroupSkipped("REASON"), AttachFailed, ConnectedMode(None), TooLong(2044),
        JoinFailed { status: -22, sendonly: true }, failed(-22), failed(-110), failed(-11), failed(-102),
        failed(-12),
    ]);
    let of_one_group = [
        (sm(0x1b11), Some(group([224, 0, 0, 22]))),
        (sm(0x1b11), "ff12:601b:8001::1:ff00:7".parse().ok()),
        (sm(0x1b11), "ff12:1234::7".parse().ok()),
        (failed(-22), Some(broadcast())),
    ];
    let all = of_any_group.map(|logged| (logged, None)).chain(of_one_group);
    all.map(|(logged, group)| logged.explain(group)).collect()
}

#[rustfmt::skip]
fn partitions() -> Vec<Explanation> {
    use Lint::*;
    let (text, mgid, loss) = (|| "TEXT".to_owned(), ntp(), Loss::Value);
    [
        NoColon(text()), BadPKey(text()), BadMember(text()), MissingSemicolon, CarriageReturn,
        ByteOrderMark, LeftoverRead(text()), Empty, LongLine(4094),
        SpaceSeparated { flag: "rate".into(), value: "7 mtu=5".into(), loss },
        UnknownFlag { flag: "qkey".into(), meant: Some("Q_Key"), loss },
        BadValue { flag: "sl", value: "16".into(), valid: "a number from 0 to 15" },
        Octal { written: "010".into(), read: 8 }, RateIsACode(Rate::from_code(10)), StrayFlag(text()),
        UnknownMembership(text()), MemberAfterMgid(text()), SlNeedsQos, HeaderScope,
        BadMgid(text()), ForeignPKey { mgid, pkey: PKey(2) }, RateOrMtuDiffers(mgid),
        InvalidRateOrMtu(mgid), ReservedMgid(mgid),
        ScopeReplaced { written: mgid.with_scope(5), created: mgid }, GroupWithoutBroadcast(mgid),
        Unjoinable(mgid, differences()), Redefined(mgid, differences()),
        GeneratedPKey(PKEY), NoMembers(PKEY), NoFullMember(PKEY), SmLimited, NoIpoib(PKEY),
    ]
    .map(|lint| lint.explain())
    .into()
}

fn ping() -> Vec<Explanation> {
    use PeerCause::*;
    let slow_start = SlowStart { lost: 3, delay: Duration::from_millis(300) };
    [Silent, NoMulticast, NoUnicast, MulticastLoss, GeneralLoss, slow_start]
        .map(PeerCause::explain)
        .into()
}

#[rustfmt::skip]
fn fabric() -> Vec<Explanation> {
    use FabricCause::*;
    let (cut_off, unheard) = (vec!["NODE".into()], vec!["OTHERS".into()]);
    let found = Break { switch: "SWITCH".into(), lid: Lid(2), port: Some(3), groups: vec![ntp()], cut_off, unheard };
    [
        TableFull(1024), Leaked(3), MaybeLeaked(3), NoBroadcastBeside, TreeBroken(found.into()),
        TreeLoops(vec![ntp()]), TreesChanging(3), MembersUnplaced(3), SwitchSilent, SwitchesHidden,
        NoSmps(self::NoSmps::MKey),
    ]
    .map(|cause| cause.explain())
    .into()
}

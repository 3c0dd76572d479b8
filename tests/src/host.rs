//! Hosts. Host N is the network namespace `hN`, with interface `ibN` on adapter N.

use std::fs::{self, File};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;
use std::process::Command;
use std::thread;

use nix::ifaddrs::getifaddrs;
use nix::net::if_::InterfaceFlags;
use nix::sched::{CloneFlags, setns};

use crate::process::run;
use crate::record::address;
use crate::{
    Agent, AgentBuilder, Output, Process, Receiver, SCRATCH, Sender, eventually, millis, secs,
    sleep,
};

/// The two ways to make a P_Key child, which differ in what sysfs shows.
#[derive(Clone, Copy, Debug)]
pub enum ChildBy {
    /// Writing to the parent's `create_child`.
    Sysfs,
    /// `ip link add ... type ipoib`.
    IpLink,
}

/// One host of the lab.
#[derive(Clone, Copy, Debug)]
pub struct Host {
    index: usize,
}

impl Host {
    pub(crate) fn create_all(count: usize) -> Vec<Self> {
        let hosts: Vec<_> = (0..count).map(|index| Self { index }).collect();
        ip_batch(&[], hosts.iter().map(|host| format!("netns add {}", host.namespace())));
        for host in &hosts {
            fs::create_dir(host.directory()).expect("creating the host's directory");
            host.sysctl("net.ipv6.conf.all.keep_addr_on_down", "1");
            host.ip("link set lo up");
        }
        hosts
    }

    /// Moves each host's own interface to it.
    pub(crate) fn take_interfaces(hosts: &[Self]) {
        let take =
            |host: &Self| format!("link set {} netns {}", host.interface(), host.namespace());
        ip_batch(&[], hosts.iter().map(take));
    }

    /// Its number, which is also its adapter's.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The name of its IPoIB interface.
    pub fn interface(&self) -> String {
        format!("ib{}", self.index)
    }

    /// 10.0.0.(N+1)
    pub fn ipv4(&self) -> Ipv4Addr {
        Ipv4Addr::new(10, 0, 0, self.index as u8 + 1)
    }

    /// fd00::(N+1)
    pub fn ipv6(&self) -> Ipv6Addr {
        Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, self.index as u16 + 1)
    }

    /// A directory for its files, which goes with the scenario.
    pub fn directory(&self) -> PathBuf {
        PathBuf::from(SCRATCH).join(self.namespace())
    }

    /// The name of its network namespace.
    pub fn namespace(&self) -> String {
        format!("h{}", self.index)
    }

    pub(crate) fn namespace_path(&self) -> String {
        format!("/run/netns/{}", self.namespace())
    }

    /// A command that will run on this host, and see its `/sys`.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new("/bin/ip");
        command.args(["netns", "exec", &self.namespace(), program]);
        command
    }

    /// Runs a line of shell that must succeed, and returns its standard output.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        run(&mut self.shell(line))
    }

    /// Runs a line of shell that may fail.
    pub fn try_run(&self, line: &str) -> Output {
        Output::of(&mut self.shell(line))
    }

    /// Starts one command in the background.
    pub fn spawn(&self, line: &str) -> Process {
        Process::spawn(&mut self.shell(&format!("exec {line}")))
    }

    fn shell(&self, line: &str) -> Command {
        // BusyBox's shell prefers its own, lesser, versions of these.
        let real_tools =
            "alias ip=/bin/ip tc=/bin/tc ping=/bin/ping setpriv=/bin/setpriv exec='exec '";
        let mut command = self.command("sh");
        command.args(["-c", &format!("{real_tools}\n{line}")]);
        command
    }

    /// Runs `ip` with these words, which must succeed, and returns its output.
    #[track_caller]
    pub fn ip(&self, arguments: &str) -> String {
        self.iproute("ip", arguments)
    }

    /// Runs these commands of `ip`, which must succeed, in one process.
    #[track_caller]
    pub fn ip_batch(&self, commands: impl IntoIterator<Item = String>) {
        ip_batch(&["-n", &self.namespace()], commands);
    }

    /// Runs `tc` with these words, which must succeed, and returns its output.
    #[track_caller]
    pub fn tc(&self, arguments: &str) -> String {
        self.iproute("tc", arguments)
    }

    #[track_caller]
    fn iproute(&self, program: &str, arguments: &str) -> String {
        run(Command::new(program)
            .args(["-n", &self.namespace()])
            .args(arguments.split_whitespace()))
    }

    /// Gives its interface the qdisc that the gate needs before Linux 6.6, and that an agent would
    /// not add under traffic.
    pub fn prepare_for_gate(&self) {
        self.tc(&format!("qdisc replace dev {} clsact", self.interface()));
    }

    /// Sets a network sysctl, named with dots.
    pub fn sysctl(&self, name: &str, value: &str) {
        let path = format!("/proc/sys/{}", name.replace('.', "/"));
        self.enter(|| fs::write(path, value)).expect("setting a sysctl");
    }

    /// Whether one ping is answered within three seconds.
    pub fn ping(&self, address: impl ToString) -> bool {
        Output::of(self.command("ping").args(["-n", "-c1", "-W3", &address.to_string()])).success()
    }

    /// Runs `work` in the host's network namespace. Sockets that it opens stay there.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let namespace = File::open(self.namespace_path()).expect("opening the namespace");
        let outcome = thread::scope(|scope| {
            let worker = scope.spawn(|| {
                setns(namespace, CloneFlags::CLONE_NEWNET).expect("entering the namespace");
                work()
            });
            worker.join()
        });
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Moves an interface here that no host has, such as a spare adapter's.
    pub fn take_interface(&self, interface: &str) {
        run(Command::new("ip").args(["link", "set", interface, "netns", &self.namespace()]));
    }

    /// Gives the interface 10.0.S.(N+1)/24 and fd00:0:0:S::(N+1)/64 for subnet S.
    pub fn add_addresses(&self, interface: &str, subnet: u8) {
        self.ip_batch(self.address_commands(interface, subnet));
    }

    fn address_commands(&self, interface: &str, subnet: u8) -> Vec<String> {
        let host = self.index + 1;
        vec![
            format!("address add 10.0.{subnet}.{host}/24 dev {interface}"),
            format!("address add fd00:0:0:{subnet:x}::{host:x}/64 dev {interface} nodad"),
        ]
    }

    /// Gives its own interface, which it has just taken, its addresses.
    pub(crate) fn configure_interface(&self, up: bool) {
        let mut commands = self.address_commands(&self.interface(), 0);
        commands.extend(up.then(|| format!("link set {} up", self.interface())));
        self.ip_batch(commands);
    }

    /// Sets its interface up, without waiting for carrier.
    pub fn link_up(&self) {
        self.ip(&format!("link set {} up", self.interface()));
    }

    /// Sets its interface down. The addresses stay.
    pub fn link_down(&self) {
        self.ip(&format!("link set {} down", self.interface()));
    }

    /// Whether the interface has carrier, which follows its join of the broadcast group.
    pub fn has_carrier(&self, interface: &str) -> bool {
        self.enter(|| {
            let mut links = getifaddrs().expect("listing the interfaces");
            let link = links.find(|link| link.interface_name == interface).expect("the interface");
            link.flags.contains(InterfaceFlags::IFF_LOWER_UP)
        })
    }

    /// Waits until the interface has carrier.
    #[track_caller]
    pub fn wait_for_carrier(&self, interface: &str) {
        eventually(secs(60), &format!("{interface} has carrier"), || self.has_carrier(interface));
    }

    /// Adds a child for the partition and sets it up, with the P_Key's low byte as its subnet.
    /// Returns its name, such as `ib1.8001`, without waiting for carrier.
    pub fn add_child(&self, pkey: u16, by: ChildBy) -> String {
        let parent = self.interface();
        let child = format!("{parent}.{:04x}", pkey | 0x8000);
        match by {
            ChildBy::Sysfs => {
                self.run(&format!("echo {pkey:#x} >/sys/class/net/{parent}/create_child"));
                // The driver makes it in the first namespace, wherever its parent is.
                self.take_interface(&child);
            }
            ChildBy::IpLink => {
                self.ip(&format!("link add link {parent} name {child} type ipoib pkey {pkey:#x}"));
            }
        }
        self.add_addresses(&child, pkey as u8);
        self.ip(&format!("link set {child} up"));
        child
    }

    /// Joins an IPv4 or IPv6 group, and leaves a prompt SM the time to act on it.
    #[track_caller]
    pub fn listen(&self, group: &str) -> Receiver {
        self.listen_on(&self.interface(), group)
    }

    /// Like [`Self::listen`], on another interface.
    #[track_caller]
    pub fn listen_on(&self, interface: &str, group: &str) -> Receiver {
        let receiver = self.start_listening(interface, group);
        sleep(millis(300));
        receiver
    }

    /// Joins a group and returns at once, perhaps before the driver has asked the SA.
    #[track_caller]
    pub fn start_listening(&self, interface: &str, group: &str) -> Receiver {
        let group = address(group);
        self.enter(|| Receiver::join(interface, group)).expect("joining a group")
    }

    /// Joins `count` consecutive groups and returns at once. The receiver counts every datagram of
    /// that family that the host takes in, unicast and other receivers' groups included.
    #[track_caller]
    pub fn listen_to_many(&self, first: &str, count: u32) -> Receiver {
        let first = address(first);
        self.enter(|| Receiver::join_many(&self.interface(), first, count)).expect("joining groups")
    }

    /// Puts an htb class of this rate, such as `20mbit`, with a queue of 1000 on its interface.
    pub fn shape(&self, rate: &str) {
        let interface = self.interface();
        self.tc(&format!("qdisc add dev {interface} root handle 1: htb default 1"));
        self.tc(&format!(
            "class add dev {interface} parent 1: classid 1:1 htb rate {rate} quantum 4096"
        ));
        self.tc(&format!("qdisc add dev {interface} parent 1:1 pfifo limit 1000"));
    }

    /// Describes traffic to an IPv4 or IPv6 group, or to a host.
    #[track_caller]
    pub fn send(&self, group: &str) -> Sender {
        Sender::new(self, group)
    }

    /// Starts `ibmcast run` with these settings, and waits until it is ready.
    #[track_caller]
    pub fn agent(&self, settings: &str) -> Agent {
        self.agent_with(settings).start()
    }

    /// Prepares `ibmcast run` with these settings, for a start that is out of the ordinary.
    pub fn agent_with(&self, settings: &str) -> AgentBuilder {
        AgentBuilder::new(*self, settings)
    }
}

/// Starting a program is most of what setting a host up costs the emulator.
#[track_caller]
fn ip_batch(options: &[&str], commands: impl IntoIterator<Item = String>) {
    let file = format!("{SCRATCH}/ip-batch");
    let lines: String = commands.into_iter().map(|command| command + "\n").collect();
    fs::write(&file, lines).expect("writing commands for ip");
    run(Command::new("ip").args(options).args(["-batch", &file]));
}

//! Unloading the drivers and loading them again, in the way of NVIDIA's `openibd`.

use std::fs;

use ibmcast_lab::join_state::SENDONLY_FULL;
use ibmcast_lab::*;

use crate::node::*;
use crate::support::*;

/// What `openibd stop` does that matters here.
const STOP: &str = "/etc/infiniband/pre-stop-hook.sh
    if ls -l /proc/[0-9]*/fd 2>/dev/null | grep /dev/infiniband/; then exit 1; fi
    rmmod simib ib_ipoib ib_umad rdma_ucm ib_uverbs";
const POST_START: &str = "/etc/infiniband/post-start-hook.sh";

/// The settings directory of NVIDIA's packages, for as long as this lives.
struct Ofed;

impl Ofed {
    fn install() -> Self {
        fs::create_dir("/etc/infiniband").unwrap();
        Self
    }
}

impl Drop for Ofed {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all("/etc/infiniband");
    }
}

#[test]
#[ignore = "needs the lab: make test-package"]
fn the_daemon_makes_way_for_openibd_and_comes_back_with_its_pins() {
    let _ofed = Ofed::install();
    let node = Node::new(&DPKG);
    start_daemon();
    ibmcast(&format!("pin add ib1 {GROUP} --tag job --wait"));

    // The SM has a file open too, so this first try is refused.
    let pid = daemon_pid();
    assert!(!try_run(STOP).success());
    await_new_daemon(&pid);

    node.lab.sm.kill();
    run(STOP);
    sleep(secs(10));
    assert_eq!((daemon_pid().as_str(), fs::exists("/sys/module/ib_uverbs").unwrap()), ("0", false));
    run("modprobe -a ib_ipoib ib_umad");
    node.plug_in();
    run(POST_START);

    await_new_daemon("0");
    assert_eq!(node.lab.sa.join_state(1, mgid(GROUP)), SENDONLY_FULL);
    node.assert_holds_a_burst("239.1.0.1");
    run(&format!("systemctl stop ibmcast && {POST_START} && sleep 2"));
    assert_eq!(daemon_pid(), "0");
}

#[test]
#[ignore = "needs the lab: make test-package"]
fn a_sites_own_hook_is_left_alone_and_ours_goes_with_the_package() {
    let _ofed = Ofed::install();
    fs::write(POST_START, "# The site's own").unwrap();
    let hooks = || run("cd /etc/infiniband && ls -F");

    let node = Node::without_adapter(&RPM);
    assert_eq!(hooks(), "post-start-hook.sh\npre-stop-hook.sh@");

    drop(node);
    assert_eq!(hooks(), "post-start-hook.sh");
}

//! Hearing of a receiver the moment it joins, on kernels whose netlink does not say.
//!
//! An IGMP or MLD report leaves some 10 ms after the join. A receiver that has left by then, while
//! our sendonly hold stands, makes OpenSM leak the group's MLID.

use std::io;
use std::os::fd::{AsRawFd, RawFd};

use aya::Ebpf;
use aya::maps::{MapData, RingBuf};
use aya::programs::kprobe::KProbeLinkId;
use aya::programs::{KProbe, ProgramError};

use crate::error::{Error, Step};
use crate::programs;

static OBJECT: &[u8] = aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/bell.o"));
const PROGRAM: &str = "ibmcast_bell";
const PROBE: &str = "probe the IPoIB driver";

/// A probe that rings whenever an IPoIB interface's list of groups changes.
pub struct Bell {
    programs: Ebpf,
    ring: RingBuf<MapData>,
    link: Option<KProbeLinkId>,
}

impl Bell {
    /// Loads the probe, which takes Linux 5.8 and `CAP_PERFMON`.
    pub fn load() -> Result<Self, Error> {
        let mut programs = programs::load(OBJECT, PROBE)?;
        programs::program::<KProbe>(&mut programs, PROGRAM)?.load().step(PROBE)?;
        Ok(Self { ring: programs::take_map(&mut programs, "bell")?, programs, link: None })
    }

    /// Puts the probe on the driver. A driver that is loaded anew needs it anew.
    pub fn attach(&mut self) -> Result<(), Error> {
        let probe = programs::program::<KProbe>(&mut self.programs, PROGRAM)?;
        if let Some(old) = self.link.take() {
            probe.detach(old).step(PROBE)?;
        }
        self.link = Some(probe.attach("ipoib_set_mcast_list", 0).step(PROBE)?);
        Ok(())
    }

    /// Whether the kernel is sure to have no such function. The unit hides `/proc/kallsyms`.
    pub fn finds_no(&mut self, function: &str) -> bool {
        let Ok(probe) = programs::program::<KProbe>(&mut self.programs, PROGRAM) else {
            return false;
        };
        match probe.attach(function, 0).and_then(|link| probe.detach(link)) {
            Err(ProgramError::SyscallError(call)) => {
                call.io_error.kind() == io::ErrorKind::NotFound
            }
            _ => false,
        }
    }

    /// Takes one ring, or gives `WouldBlock`.
    pub fn read(&mut self) -> io::Result<()> {
        self.ring.next().map(drop).ok_or_else(|| io::ErrorKind::WouldBlock.into())
    }
}

impl AsRawFd for Bell {
    fn as_raw_fd(&self) -> RawFd {
        self.ring.as_raw_fd()
    }
}

//! Loading eBPF objects, and picking out their programs and maps.

use aya::Ebpf;
use aya::maps::{Map, MapError};
use aya::programs::{Program, ProgramError};
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::error::{Error, Step};

const PICK: &str = "read the built-in eBPF object";

pub(crate) fn load(object: &[u8], step: &'static str) -> Result<Ebpf, Error> {
    // Before Linux 5.11 maps count as locked memory. If this fails, loading says what is wrong.
    let _ = setrlimit(Resource::Memlock, Rlimit { current: None, maximum: None });
    Ebpf::load(object).step(step)
}

pub(crate) fn take_map<T: TryFrom<Map, Error = MapError>>(
    object: &mut Ebpf,
    name: &str,
) -> Result<T, Error> {
    let map = object.take_map(name).ok_or_else(|| Error::new(PICK, format!("no map {name}")))?;
    map.try_into().step(PICK)
}

pub(crate) fn program<'a, T>(object: &'a mut Ebpf, name: &str) -> Result<&'a mut T, Error>
where
    &'a mut T: TryFrom<&'a mut Program, Error = ProgramError>,
{
    let program =
        object.program_mut(name).ok_or_else(|| Error::new(PICK, format!("no program {name}")))?;
    program.try_into().step(PICK)
}

//! An eBPF map as the daemon uses it. The simulation, which runs the gate natively, has its own.

use aya::Ebpf;
use aya::maps::{Array, HashMap, MapData, MapError};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::error::{Error, Step};
use crate::programs::take_map;

const UPDATE: &str = "update the gate";

/// A map's key or value.
pub trait Entry: aya::Pod + FromBytes + IntoBytes + Immutable {}

impl<T: aya::Pod + FromBytes + IntoBytes + Immutable> Entry for T {}

/// One map.
pub trait Table<K, V> {
    /// The value, if there is one.
    fn get(&self, key: K) -> Option<V>;
    /// Sets the value, or removes it.
    fn set(&mut self, key: K, value: Option<V>) -> Result<(), Error>;
    /// Every key.
    fn keys(&self) -> Vec<K>;
}

/// The maps of one loaded program, by their names in its source.
pub trait Tables {
    /// A hash map.
    fn hash<K: Entry, V: Entry>(&mut self, name: &str) -> Result<Box<dyn Table<K, V>>, Error>;
    /// An array.
    fn array<V: Entry>(&mut self, name: &str) -> Result<Box<dyn Table<u32, V>>, Error>;
}

impl Tables for Ebpf {
    fn hash<K: Entry, V: Entry>(&mut self, name: &str) -> Result<Box<dyn Table<K, V>>, Error> {
        Ok(Box::new(take_map::<HashMap<MapData, K, V>>(self, name)?))
    }

    fn array<V: Entry>(&mut self, name: &str) -> Result<Box<dyn Table<u32, V>>, Error> {
        Ok(Box::new(take_map::<Array<MapData, V>>(self, name)?))
    }
}

impl<K: Entry, V: Entry> Table<K, V> for HashMap<MapData, K, V> {
    fn get(&self, key: K) -> Option<V> {
        self.get(&key, 0).ok()
    }

    fn set(&mut self, key: K, value: Option<V>) -> Result<(), Error> {
        match value {
            Some(value) => self.insert(&key, &value, 0),
            None => self.remove(&key).or_else(|error| match error {
                MapError::SyscallError(call)
                    if call.io_error.raw_os_error() == Some(libc::ENOENT) =>
                {
                    Ok(())
                }
                error => Err(error),
            }),
        }
        .step(UPDATE)
    }

    fn keys(&self) -> Vec<K> {
        self.keys().map_while(Result::ok).collect()
    }
}

impl<V: Entry> Table<u32, V> for Array<MapData, V> {
    fn get(&self, index: u32) -> Option<V> {
        self.get(&index, 0).ok()
    }

    fn set(&mut self, index: u32, value: Option<V>) -> Result<(), Error> {
        self.set(index, &value.unwrap_or_else(V::new_zeroed), 0).step(UPDATE)
    }

    fn keys(&self) -> Vec<u32> {
        (0..self.len()).collect()
    }
}

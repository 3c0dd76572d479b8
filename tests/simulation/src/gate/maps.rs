//! The maps of the natively compiled gate.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use ibmcast_net::{Entry, Error, Table, Tables};

const LARGEST: usize = 96;

/// Room for any key or value, aligned for any.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(align(8))]
struct Bytes([u8; LARGEST]);

impl From<&[u8]> for Bytes {
    fn from(bytes: &[u8]) -> Self {
        let mut padded = [0; LARGEST];
        padded[..bytes.len()].copy_from_slice(bytes);
        Self(padded)
    }
}

/// Each value is boxed, since the gate keeps pointers to them while it adds others.
#[derive(Debug, Clone, Default)]
pub(super) struct Map(Rc<RefCell<BTreeMap<Bytes, Box<Cell<Bytes>>>>>);

impl Map {
    /// Where the value is, or null. An `array` has every key.
    pub(super) fn place(&self, key: &[u8], array: bool) -> *mut u8 {
        if array {
            self.create(key, &[]);
        }
        let entries = self.0.borrow();
        entries.get(&key.into()).map_or(std::ptr::null_mut(), |value| value.as_ptr().cast())
    }

    pub(super) fn create(&self, key: &[u8], value: &[u8]) {
        self.0.borrow_mut().entry(key.into()).or_insert_with(|| Box::new(Cell::new(value.into())));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }
}

fn read<T: Entry>(bytes: Bytes) -> T {
    T::read_from_prefix(&bytes.0).expect("room for any entry").0
}

impl<K: Entry, V: Entry> Table<K, V> for Map {
    fn get(&self, key: K) -> Option<V> {
        self.0.borrow().get(&key.as_bytes().into()).map(|value| read(value.get()))
    }

    fn set(&mut self, key: K, value: Option<V>) -> Result<(), Error> {
        self.0.borrow_mut().remove(&key.as_bytes().into());
        value.inspect(|value| self.create(key.as_bytes(), value.as_bytes()));
        Ok(())
    }

    fn keys(&self) -> Vec<K> {
        self.0.borrow().keys().copied().map(read).collect()
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Maps(Rc<RefCell<BTreeMap<Vec<u8>, Map>>>);

impl Maps {
    pub(super) fn named(&self, name: &[u8]) -> Map {
        let known = self.0.borrow().get(name).cloned();
        known.unwrap_or_else(|| self.0.borrow_mut().entry(name.into()).or_default().clone())
    }
}

impl Tables for Maps {
    fn hash<K: Entry, V: Entry>(&mut self, name: &str) -> Result<Box<dyn Table<K, V>>, Error> {
        Ok(Box::new(self.named(name.as_bytes())))
    }

    fn array<V: Entry>(&mut self, name: &str) -> Result<Box<dyn Table<u32, V>>, Error> {
        self.hash(name)
    }
}

//! The memory of kept packets. It is a file in memory, so whoever else has it open can give the next
//! daemon what a killed one kept.
//!
//! A kill can come between any two instructions. So the tap is read straight into the file, and a
//! frame is in the index before it leaves that place. At worst one frame is found twice.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::ptr::NonNull;
use std::sync::atomic::{Ordering, compiler_fence};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use memmap2::MmapRaw;
use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, memfd_create};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::error::{Error, Step};
use crate::layout;
use crate::note::{HEADER, LARGEST_FRAME, Note, whole_frame};

/// The file is the frame last read, the index and the heap. Only what is in use takes memory.
const INDEX: usize = LARGEST_FRAME.next_power_of_two();
const ENTRIES: usize = 2 * layout::ROOM as usize;
const HEAP: usize = INDEX + ENTRIES * size_of::<Entry>();
const SIZE: usize = HEAP + ENTRIES * layout::WEIGHT_BYTES as usize;
/// An empty spool gives its memory back if it has used more of its heap than this.
const SPARE: usize = 256 << 10;

#[derive(Debug, Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Entry {
    /// Its place in the order of arrival, or 0 for a free entry. Written last.
    serial: u64,
    offset: u32,
    length: u32,
}

/// Which parts of the file are free. A later daemon needs none of it.
#[derive(Debug, Default)]
struct Space {
    heap: rlsf::Tlsf<'static, u32, u32, 24, 32>,
    free_entries: Vec<usize>,
    /// How far the index and the heap have been used.
    entries: usize,
    top: usize,
    serial: u64,
}

#[derive(Debug)]
struct Memory {
    file: File,
    map: MmapRaw,
    space: Mutex<Space>,
}

impl Memory {
    fn space(&self) -> MutexGuard<'_, Space> {
        self.space.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn at(&self, offset: usize) -> *mut u8 {
        self.map.as_mut_ptr().wrapping_add(offset)
    }

    fn entry(&self, number: usize) -> *mut Entry {
        self.at(INDEX + number * size_of::<Entry>()).cast()
    }

    /// Zeroes the index and the heap, which must hold no frame, and frees their pages.
    fn wipe(&self, space: &mut Space) -> io::Result<()> {
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        fallocate(&self.file, hole, INDEX as u64, (SIZE - INDEX) as u64)?;
        *space = Space::default();
        Ok(())
    }
}

/// One frame in the heap, until the last [`Bytes`] of it is dropped.
struct Kept {
    memory: Arc<Memory>,
    number: usize,
    entry: Entry,
}

impl AsRef<[u8]> for Kept {
    fn as_ref(&self) -> &[u8] {
        let Entry { offset, length, .. } = self.entry;
        // SAFETY: `keep` has filled this block, which nothing writes before `self` is dropped.
        unsafe { std::slice::from_raw_parts(self.memory.at(offset as usize), length as usize) }
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        let (memory, mut space) = (&self.memory, self.memory.space());
        // SAFETY: the entry and the block are this frame's own, and the block came from this heap.
        unsafe {
            (*memory.entry(self.number)).serial = 0;
            compiler_fence(Ordering::SeqCst);
            space.heap.deallocate(NonNull::new_unchecked(memory.at(self.entry.offset as usize)), 1);
        }
        space.free_entries.push(self.number);
        if space.free_entries.len() == space.entries && space.top > HEAP + SPARE {
            // If this fails, the pages serve again.
            let _ = memory.wipe(&mut space);
        }
    }
}

/// Reads the gate's frames, and has each diverted one for as long as its packet lives.
#[derive(Debug)]
pub struct Spool(Arc<Memory>);

impl Spool {
    /// Makes a spool, with the notes that an `earlier` daemon has left in the file of its own.
    pub fn open(earlier: Option<OwnedFd>) -> Result<(Self, Vec<Note>), Error> {
        let open = || {
            let frames = earlier.and_then(|it| frames_in(&it.into()).ok()).unwrap_or_default();
            let file = File::from(memfd_create("ibmcast-spool", MemfdFlags::CLOEXEC)?);
            file.set_len(SIZE as u64)?;
            let map = MmapRaw::map_raw(&file)?;
            let spool = Self(Arc::new(Memory { file, map, space: Mutex::default() }));
            let notes = frames.iter().map(|frame| spool.note(frame)).collect();
            io::Result::Ok((spool, notes))
        };
        open().step("make the memory for kept packets")
    }

    /// Reads one frame.
    pub fn read(&mut self, mut tap: impl Read) -> io::Result<Note> {
        // SAFETY: the mapping starts with so many bytes, which only this method uses.
        let landing = unsafe { std::slice::from_raw_parts_mut(self.0.at(0), LARGEST_FRAME) };
        let length = tap.read(landing)?;
        let note = landing.get(..length).map_or(Note::Stray, |frame| self.note(frame));
        compiler_fence(Ordering::SeqCst);
        landing[..HEADER].zero();
        Ok(note)
    }

    fn note(&self, frame: &[u8]) -> Note {
        // The gate diverts half of what fits. Were it more, only a kill would lose it.
        Note::parse(frame, || self.keep(frame).unwrap_or_else(|| Bytes::copy_from_slice(frame)))
    }

    fn keep(&self, frame: &[u8]) -> Option<Bytes> {
        let (memory, mut space) = (&self.0, self.0.space());
        if space.top == 0 {
            let heap = NonNull::slice_from_raw_parts(NonNull::new(memory.at(HEAP))?, SIZE - HEAP);
            // SAFETY: a new or wiped space has no block yet, and the mapping outlives it.
            unsafe { space.heap.insert_free_block_ptr(heap) }?;
            space.top = HEAP;
        }
        if space.free_entries.is_empty() && space.entries == ENTRIES {
            return None;
        }
        let block = space.heap.allocate(Layout::for_value(frame))?;
        let number = space.free_entries.pop().unwrap_or(space.entries);
        let offset = block.addr().get() - memory.at(0).addr();
        space.entries = space.entries.max(number + 1);
        space.top = space.top.max(offset + frame.len());
        space.serial += 1;
        let entry = Entry { serial: 0, offset: offset as u32, length: frame.len() as u32 };
        // SAFETY: the block has the frame's size, and the entry is free, aligned and in the index.
        unsafe {
            block.as_ptr().copy_from_nonoverlapping(frame.as_ptr(), frame.len());
            memory.entry(number).write(entry);
            compiler_fence(Ordering::SeqCst);
            (*memory.entry(number)).serial = space.serial;
        }
        Some(Bytes::from_owner(Kept { memory: Arc::clone(memory), number, entry }))
    }
}

impl AsFd for Spool {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.file.as_fd()
    }
}

/// What a spool's file holds, in the order of arrival.
fn frames_in(file: &File) -> io::Result<Vec<Vec<u8>>> {
    let read = |offset: usize, length: usize| {
        let mut bytes = vec![0; length];
        file.read_exact_at(&mut bytes, offset as u64).map(|()| bytes)
    };
    let (landing, index) = (read(0, LARGEST_FRAME)?, read(INDEX, HEAP - INDEX)?);
    let entries = index.chunks(size_of::<Entry>()).flat_map(Entry::read_from_bytes);
    let mut entries: Vec<_> = entries.filter(|entry| entry.serial != 0).collect();
    entries.sort_unstable_by_key(|entry| entry.serial);
    let frame = |it: &Entry| read(it.offset as usize, LARGEST_FRAME.min(it.length as usize)).ok();
    let last = whole_frame(&landing).map(<[u8]>::to_vec);
    Ok(entries.iter().filter_map(frame).chain(last).collect())
}

#[cfg(test)]
mod tests;

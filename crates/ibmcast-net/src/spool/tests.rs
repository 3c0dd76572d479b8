use std::os::unix::fs::MetadataExt;

use super::*;

fn frame(kind: u32, number: u32, length: u16) -> Vec<u8> {
    let ethertype = (layout::NOTE_ETHERTYPE as u16).to_be();
    let note =
        layout::note { sequence: number, ethertype, kind: kind as u8, ..FromZeros::new_zeroed() };
    let mut ip = vec![number as u8; length.into()];
    ip[..4].copy_from_slice(&[[0x45, 0], length.to_be_bytes()].concat());
    ip[16] = 239;
    [note.as_bytes(), &ip].concat()
}

fn diverted(number: u32, length: u16) -> Vec<u8> {
    frame(layout::NOTE_DIVERTED, number, length)
}

fn new() -> Spool {
    Spool::open(None).unwrap().0
}

/// Ends the daemon as a kill does, with no destructor, and starts the next.
fn succeed<T>(spool: Spool, kept: T) -> (Spool, Vec<Note>) {
    let file = spool.as_fd().try_clone_to_owned().unwrap();
    std::mem::forget((spool, kept));
    Spool::open(Some(file)).unwrap()
}

fn notes(frames: &[Vec<u8>]) -> Vec<Note> {
    frames.iter().map(|frame| Note::from(&frame[..])).collect()
}

#[test]
fn the_next_daemon_finds_what_was_still_kept_in_order_and_so_does_the_one_after() {
    let mut spool = new();
    let frames = [(1, 100), (2, 65_535), (3, 2044), (4, 20)].map(|(n, size)| diverted(n, size));
    let mut kept: Vec<_> = frames[..3].iter().map(|it| spool.read(&it[..]).unwrap()).collect();
    kept.remove(0);
    kept.push(spool.read(&frames[3][..]).unwrap());
    kept.push(spool.read(&frame(layout::NOTE_PASSED, 5, 100)[..]).unwrap());

    let (spool, found) = succeed(spool, kept);
    assert_eq!(found, notes(&frames[1..]));
    let (spool, found) = succeed(spool, found);
    assert_eq!(found, notes(&frames[1..]));

    drop(found);
    assert_eq!(succeed(spool, ()).1, []);
}

#[test]
fn a_frame_is_safe_as_soon_as_it_has_left_the_tap() {
    struct Killed(Vec<u8>);
    impl Read for Killed {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            buffer[..self.0.len()].copy_from_slice(&self.0);
            Err(io::ErrorKind::Other.into())
        }
    }
    let (mut spool, frames) = (new(), [diverted(1, 2000), diverted(2, 300)]);
    let kept = spool.read(&frames[0][..]).unwrap();
    spool.read(Killed(frames[1].clone())).unwrap_err();

    assert_eq!(succeed(spool, kept).1, notes(&frames));
}

#[test]
fn all_that_the_gate_can_divert_fits_and_its_memory_is_given_back() {
    let heaviest_for_its_weight = layout::WEIGHT_BYTES as u16 - 1;
    let fill = |spool: &mut Spool| -> Vec<_> {
        let frames = (0..layout::ROOM).map(|number| diverted(number, heaviest_for_its_weight));
        frames.map(|frame| spool.read(&frame[..]).unwrap()).collect()
    };
    let mut spool = new();
    drop(fill(&mut spool));
    assert!(spool.0.file.metadata().unwrap().blocks() * 512 <= INDEX as u64);

    let kept = fill(&mut spool);
    assert_eq!(succeed(spool, kept).1.len(), layout::ROOM as usize);
}

#[test]
fn a_full_spool_still_gives_every_packet() {
    let mut spool = new();
    let frames: Vec<_> = (0..=ENTRIES as u32).map(|number| diverted(number, 20)).collect();
    let kept: Vec<_> = frames.iter().map(|it| spool.read(&it[..]).unwrap()).collect();
    assert!(kept == notes(&frames));
}

#[test]
fn an_index_of_nonsense_gives_no_packet() {
    let spool = new();
    spool.0.file.write_all_at(&[0xff; 4096], INDEX as u64).unwrap();
    assert_eq!(succeed(spool, ()).1, []);
}

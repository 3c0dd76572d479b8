//! The gate as compiled keeps to the instructions and helpers of Linux 4.18, and to what the verifier of
//! 5.4 can follow. The lab's usual kernels would not notice.

use object::{Object, ObjectSection, ObjectSymbol, SectionKind};

static OBJECT: &[u8] = aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/gate.o"));

const MOST_INSTRUCTIONS: usize = 4096;
/// `bpf_get_current_cgroup_id`. Helpers are numbered in the order in which they came.
const LAST_HELPER: i32 = 80;
const CALL: u8 = 0x85;
const ATOMIC: [u8; 2] = [0xc3, 0xdb];
/// With a constant, in 32 and 64 bits: clang negates a stored test with it.
const XOR: [u8; 2] = [0xa4, 0xa7];
const CLASS_JUMP_32: u8 = 6;

fn instructions(file: &object::File<'static>, program: &str) -> &'static [[u8; 8]] {
    let symbol = file.symbol_by_name(program).unwrap();
    let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
    section.data_range(symbol.address(), symbol.size()).unwrap().unwrap().as_chunks().0
}

#[test]
fn its_instructions_and_helpers_are_old_ones() {
    let file = object::File::parse(OBJECT).unwrap();
    for program in ["ibmcast", "ibmcast_gate"] {
        let instructions = instructions(&file, program);
        assert!((1..=MOST_INSTRUCTIONS).contains(&instructions.len()), "{program}");
        for (position, &[code, registers, _, _, a, b, c, d]) in instructions.iter().enumerate() {
            let immediate = i32::from_ne_bytes([a, b, c, d]);
            let is_old = match code {
                CALL => registers == 0 && immediate <= LAST_HELPER,
                // Only an addition that returns nothing.
                _ if ATOMIC.contains(&code) => immediate == 0,
                _ => code & 7 != CLASS_JUMP_32 && !XOR.contains(&code),
            };
            assert!(is_old, "{program}, instruction {position}: {code:#x} with {immediate}");
        }
    }
}

#[test]
fn it_has_no_global_data() {
    let file = object::File::parse(OBJECT).unwrap();
    for section in file.sections().filter(|section| section.kind() != SectionKind::Text) {
        let name = section.name().unwrap();
        assert!(![".data", ".rodata", ".bss"].iter().any(|kind| name.starts_with(kind)), "{name}");
    }
}

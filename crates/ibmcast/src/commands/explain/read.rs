//! Feeding a log of any size to its reader, a block of whole lines at a time.

use std::io::Read;
use std::path::Path;

use anyhow::ensure;
use encoding_rs_io::DecodeReaderBytesBuilder;
use ibmcast_diag::log::LogReader;

use crate::commands::input;

/// Small enough to stay in the processor's cache between reading and searching.
const BLOCK: usize = 128 << 10;
const LONGEST_LINE_MIB: usize = 1;

pub(super) fn read_log(path: &Path, reader: &mut LogReader) -> anyhow::Result<()> {
    // This decodes only what has a byte-order mark.
    let mut source = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input::open(path)?);
    // The first block is read whole, since it decides whether this is text.
    let mut first = Vec::new();
    source.by_ref().take(BLOCK as u64).read_to_end(&mut first)?;
    let (mut source, explained_before) = (first.as_slice().chain(source), reader.explained());
    let longest = LONGEST_LINE_MIB << 20;
    let mut buffer = vec![0; longest + BLOCK];
    // The start of a line whose end has yet to be read stays at the buffer's start.
    let mut kept = 0;
    let mut is_first = true;
    loop {
        let filled = kept + source.read(&mut buffer[kept..kept + BLOCK])?;
        if filled == kept {
            reader.read(&buffer[..kept]);
            return Ok(());
        }
        let newline = buffer[kept..filled].iter().rposition(|&byte| byte == b'\n');
        let whole = newline.map_or(0, |at| kept + at + 1);
        reader.read(&buffer[..whole]);
        // A crash leaves zeros in a real log, so they alone do not make it binary.
        ensure!(
            !std::mem::take(&mut is_first)
                || reader.explained() > explained_before
                || !buffer[..filled].contains(&0),
            "it is binary, not a log; if it is compressed or a journal, pipe it through zcat or journalctl"
        );
        buffer.copy_within(whole..filled, 0);
        kept = filled - whole;
        ensure!(
            kept <= longest,
            "it has a line of more than {LONGEST_LINE_MIB} MiB, so it is not a log"
        );
    }
}

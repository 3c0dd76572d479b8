//! Feeding a log of any size to its reader, a block of whole lines at a time.

use std::io::{self, Read};
use std::path::Path;

use anyhow::ensure;
use encoding_rs_io::DecodeReaderBytesBuilder;
use ibmcast_diag::log::LogReader;

use crate::commands::input;

/// Small enough to stay in the processor's cache between reading and searching.
const BLOCK: usize = 128 << 10;
const LONGEST_LINE_MIB: usize = 1;

fn first_block(source: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut block = Vec::new();
    source.take(BLOCK as u64).read_to_end(&mut block)?;
    Ok(block)
}

/// The file's text, decompressed, and decoded if it has a byte-order mark.
fn open(path: &Path) -> anyhow::Result<impl Read> {
    /// What niffler needs to see. A status such as `-22` is shorter, and so is a log just rotated.
    const SIGNATURE: usize = 5;
    let mut file = input::open(path)?;
    let start = first_block(&mut file)?;
    let is_tiny = start.len() < SIGNATURE;
    let bytes: Box<dyn Read> = Box::new(io::Cursor::new(start).chain(file));
    let bytes = if is_tiny { bytes } else { niffler::get_reader(bytes)?.0 };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// Returns the text too, if it is less than a block.
pub(super) fn read_log(path: &Path, reader: &mut LogReader) -> anyhow::Result<Option<String>> {
    let mut source = open(path)?;
    let first = first_block(&mut source)?;
    // A crash leaves zeros in a real log, so they alone do not make it binary.
    if first.contains(&0) {
        let mut trial = LogReader::default();
        trial.read(&first);
        ensure!(
            trial.finish().lines.explained > 0
                || first.iter().all(u8::is_ascii) && first.contains(&b'\n'),
            "it is binary, not a log; if it is a journal, pipe it through journalctl"
        );
    }
    ensure!(
        first.contains(&b'\n') || !first.trim_ascii_end().contains(&b'\r'),
        "its lines end in carriage returns alone; pipe it through tr '\\r' '\\n'"
    );
    let mut source = first.as_slice().chain(source);
    let longest = LONGEST_LINE_MIB << 20;
    let mut buffer = vec![0; longest + BLOCK];
    // The start of a line whose end has yet to be read stays at the buffer's start.
    let mut kept = 0;
    loop {
        let filled = kept + source.read(&mut buffer[kept..kept + BLOCK])?;
        if filled == kept {
            reader.read(&buffer[..kept]);
            reader.end_file();
            return Ok((first.len() < BLOCK).then(|| String::from_utf8_lossy(&first).into_owned()));
        }
        let newline = buffer[kept..filled].iter().rposition(|&byte| byte == b'\n');
        let whole = newline.map_or(0, |at| kept + at + 1);
        reader.read(&buffer[..whole]);
        buffer.copy_within(whole..filled, 0);
        kept = filled - whole;
        ensure!(
            kept <= longest,
            "it has a line of more than {LONGEST_LINE_MIB} MiB, so it is not a log"
        );
    }
}

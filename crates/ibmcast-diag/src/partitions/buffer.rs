//! OpenSM's view of a line.
//!
//! OpenSM divides each line in place, in one buffer that it never clears, and after a lone
//! semicolon or a bare `mgid=` it steps past the line's end. What it then reads, a comment or the
//! remains of an earlier line, can set a flag or make it reject the file. Only the same buffer
//! predicts that.

use std::ops::Range;

/// The most that OpenSM reads as one line.
pub(super) const LONGEST_LINE: usize = 4094;

/// One `name` or `name=value`.
#[derive(Debug)]
pub(super) struct Item {
    pub(super) name: String,
    pub(super) value: Option<String>,
    /// It is from beyond the end of the line, or of its part before `;` or `#`.
    pub(super) leftover: bool,
}

#[derive(Debug)]
pub(super) struct Buffer {
    bytes: Vec<u8>,
    position: usize,
    /// Where the text that the writer meant ends.
    end: usize,
}

/// A carriage return is not among them.
fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n')
}

impl Buffer {
    pub(super) fn new() -> Self {
        Self { bytes: vec![0; LONGEST_LINE + 1], position: 0, end: 0 }
    }

    /// `line` has at most [`LONGEST_LINE`] bytes.
    pub(super) fn load(&mut self, line: &[u8]) {
        self.bytes[..line.len()].copy_from_slice(line);
        self.bytes[line.len()] = 0;
        self.position = 0;
        self.cut(b'#');
        self.end = self.rest().len();
    }

    /// From the position up to the next cut.
    fn rest(&self) -> &[u8] {
        let rest = self.bytes.get(self.position..).unwrap_or_default();
        &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
    }

    pub(super) fn text(&self) -> String {
        String::from_utf8_lossy(self.rest()).trim_matches([' ', '\t', '\n']).to_owned()
    }

    pub(super) fn starts_with(&self, word: &str) -> bool {
        let rest = self.bytes.get(self.position..).unwrap_or_default();
        rest.trim_ascii_start().starts_with(word.as_bytes())
    }

    /// Where in the line the text up to the next cut is, unless it is beyond the line's end.
    pub(super) fn span(&self) -> Option<Range<usize>> {
        let length = self.rest().trim_ascii_end().len();
        (!self.is_past_the_end()).then_some(self.position..self.position + length)
    }

    pub(super) fn is_past_the_end(&self) -> bool {
        self.position > self.end
    }

    /// Moves to the next word, if there is one before a cut.
    pub(super) fn skip_blanks(&mut self) -> bool {
        self.position += self.rest().iter().take_while(|&&byte| is_blank(byte)).count();
        !self.rest().is_empty()
    }

    /// Ends the text at the next `separator`, if there is one.
    pub(super) fn cut(&mut self, separator: u8) -> bool {
        let rest = self.bytes.get_mut(self.position..).unwrap_or_default();
        match memchr::memchr2(separator, 0, rest) {
            Some(at) => std::mem::take(&mut rest[at]) == separator,
            None => false,
        }
    }

    /// Where nothing stands before a semicolon, OpenSM reads what follows it instead.
    pub(super) fn step_over_cut(&mut self) {
        self.position += usize::from(self.rest().is_empty());
    }

    /// The item up to the next comma, and whether there was one.
    pub(super) fn item(&mut self) -> (Item, bool) {
        let leftover = self.is_past_the_end();
        let more = self.cut(b',');
        let has_value = self.cut(b'=');
        let name = self.word();
        let value = has_value.then(|| self.word());
        (Item { name, value, leftover }, more)
    }

    /// Takes the text up to the next cut, and erases the blanks that end it.
    fn word(&mut self) -> String {
        let (word, length) = (self.text(), self.rest().len());
        let blanks = self.rest().iter().rev().take_while(|&&byte| is_blank(byte)).count();
        let end = self.position + length;
        if blanks < length {
            self.bytes[end - blanks..end].fill(0);
        }
        self.position = end + 1;
        word
    }
}

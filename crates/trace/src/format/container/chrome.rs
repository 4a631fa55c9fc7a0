//! Chrome's JSON traces. Their scheduler events are ftrace text, in the string `systemTraceEvents`.
//!
//! That string can be larger than memory, so it is decoded a line at a time.

use std::io::{self, BufRead, BufReader, Read, Write};

use memchr::memmem;

use crate::base::error::Fallible;
use crate::base::limits;
use crate::base::monitor::Monitor;
use crate::os::source::{Source, SourceReader, Window};

const KEY: &[u8] = b"\"systemTraceEvents\"";

/// Whether `head` starts a Chrome JSON trace, with or without ftrace text.
pub fn is_chrome_json(head: &[u8]) -> bool {
    let text = head.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(head).trim_ascii_start();
    let opens_json = match text {
        [b'{', rest @ ..] => rest.trim_ascii_start().starts_with(b"\""),
        [b'[', rest @ ..] => rest.trim_ascii_start().starts_with(b"{"),
        _ => false,
    };
    opens_json && [KEY, b"\"traceEvents\"", b"\"ph\""].iter().any(|key| memmem::find(text, key).is_some())
}

/// Returns the offset of the ftrace text, just after the string's opening quote.
pub fn find_text(source: &Source, monitor: &Monitor) -> Fallible<Option<u64>> {
    const WINDOW_BYTES: usize = 1 << 20;
    /// Windows overlap by this much, so that the key and the whitespace after it lie whole in one of them.
    const OVERLAP_BYTES: usize = 256;
    let mut window = Window::default();
    for start in (0..source.len()).step_by(WINDOW_BYTES) {
        monitor.advance_to(start)?;
        let bytes = window.at(source, start, WINDOW_BYTES + OVERLAP_BYTES)?;
        for key_offset in memmem::find_iter(bytes, KEY) {
            let value = bytes[key_offset + KEY.len()..].trim_ascii_start().strip_prefix(b":");
            let text = value.and_then(|value| value.trim_ascii_start().strip_prefix(b"\""));
            if let Some(text) = text.filter(|text| !text.starts_with(b"\"")) {
                return Ok(Some(start + (bytes.len() - text.len()) as u64));
            }
        }
    }
    Ok(None)
}

/// Reads the lines of the JSON string that holds the ftrace text.
struct JsonLines {
    input: BufReader<SourceReader>,
    /// The file offset of the next line, or of the closing quote after the last.
    offset: u64,
}

struct JsonLine {
    /// The line as the file spells it, with JSON's escapes.
    escaped: Vec<u8>,
    /// The line with its escapes decoded.
    text: Vec<u8>,
}

impl JsonLines {
    fn new(source: &Source, offset: u64) -> JsonLines {
        JsonLines { input: source.reader(offset), offset }
    }

    fn next(&mut self) -> io::Result<Option<JsonLine>> {
        let escaped = self.next_escaped()?;
        if escaped.is_empty() {
            return Ok(None);
        }
        self.offset += escaped.len() as u64;
        let quoted = [b"\"", &escaped[..], b"\""].concat();
        let text: String = serde_json::from_str(&String::from_utf8_lossy(&quoted))?;
        Ok(Some(JsonLine { escaped, text: text.into_bytes() }))
    }

    /// Reads up to and including the next `\n` escape, or up to the closing quote. Empty at the end of the string.
    fn next_escaped(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        while line.len() as u64 <= limits::RECORD_BYTES {
            let ahead = self.input.fill_buf()?;
            let is_escape = ahead.starts_with(b"\\");
            let count = match ahead {
                [] => return Err(io::Error::other("the JSON ends inside systemTraceEvents")),
                [b'"', ..] => return Ok(line),
                _ if is_escape => 2,
                _ => memchr::memchr2(b'\\', b'"', ahead).unwrap_or(ahead.len()),
            };
            self.input.by_ref().take(count as u64).read_to_end(&mut line)?;
            if is_escape && line.ends_with(b"n") {
                return Ok(line);
            }
        }
        Err(io::Error::other("a line of systemTraceEvents is too long"))
    }
}

/// Reads the JSON string as plain ftrace text.
pub struct TextReader {
    lines: JsonLines,
    /// The rest of the current line.
    line: io::Cursor<Vec<u8>>,
}

impl TextReader {
    pub fn new(source: &Source, text_offset: u64) -> TextReader {
        TextReader { lines: JsonLines::new(source, text_offset), line: io::Cursor::default() }
    }
}

impl Read for TextReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.fill_buf()?.is_empty() {
            self.line = io::Cursor::new(self.lines.next()?.map(|line| line.text).unwrap_or_default());
        }
        self.line.read(buffer)
    }
}

/// Writes the JSON file `outer` with `content` as its ftrace text. Lines that have not changed keep their escapes.
pub fn pack(outer: &Source, text_offset: u64, content: &Source, out: &mut dyn Write) -> io::Result<()> {
    outer.copy(0..text_offset, out)?;
    let mut old_lines = JsonLines::new(outer, text_offset);
    let mut new_lines = content.reader(0);
    let mut text = Vec::new();
    while new_lines.read_until(b'\n', &mut text)? > 0 {
        match old_lines.next()? {
            Some(old) if old.text == text => out.write_all(&old.escaped)?,
            _ => {
                let quoted = serde_json::to_vec(&String::from_utf8_lossy(&text))?;
                // Leaves out the quotes around the serialized string.
                out.write_all(&quoted[1..quoted.len() - 1])?;
            }
        }
        text.clear();
    }
    // Skip to the string's closing quote.
    while old_lines.next()?.is_some() {}
    outer.copy(old_lines.offset..outer.len(), out)
}

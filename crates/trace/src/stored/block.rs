//! The versioned, checksummed *blocks* in which runlane stores marks, and the plan, stacks and tracks of a cut.
//! docs/marks.md specifies them.
//!
//! A block is comment lines in a small ASCII alphabet. So the same bytes can follow a binary trace, a
//! text trace or a web page, no comment can forge an event, and a change of line endings does no harm.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. Its *plan* stores what its events alone cannot
//! give. Its stacks and its *tracks* (slices, counters, interrupts and disk requests) are *attachments*: large blocks
//! that are unpacked only when needed. The blocks at the end of a file are its *trailer*.

use std::fmt::Write as _;
use std::io;
use std::ops::Range;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use memchr::memmem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::{attachment, plan_codec};
use crate::base::limits;
use crate::event::{CutPlan, MARKS_VERSION, Mark, Tid, Time};
use crate::os::source::Source;

/// The start of a block. A space or a dash follows, and then the block's kind.
pub const OPENING: &[u8] = b"\n#<!-- runlane";
pub const CLOSING: &[u8] = b"\n#-->";
const CUT_VERSION: u64 = 1;
/// The bytes of payload in one line of a binary block, which make 120 characters of base64.
const LINE_PAYLOAD_BYTES: usize = 90;
/// The characters that are percent-encoded in a mark's text.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b' ').remove(b'.').remove(b',').remove(b'_').remove(b'-');

/// What runlane has stored in a file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stored {
    pub marks: Vec<Mark>,
    /// The plan, if the file is a cut.
    #[serde(skip)]
    pub cut: Option<CutPlan>,
    /// The last whole block of every kind other than marks and the plan, still packed.
    attachments: Vec<PackedBlock>,
    /// Why the marks cannot be read. They are then left alone, and no marks can be saved.
    pub unreadable_marks: Option<String>,
    /// Why the plan cannot be read.
    pub unreadable_cut: Option<String>,
    /// A fingerprint of the trace that stays the same when its marks change.
    pub identity: u64,
    /// Set if the file keeps its blocks at its end, whether or not it has any yet.
    pub trailer: Option<Trailer>,
    /// Whether a save must change more of the file than its trailer, so that the file has to be written anew.
    pub needs_rewrite: bool,
}

/// An attachment as it lies in the file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct PackedBlock {
    kind: String,
    bytes: Vec<u8>,
    /// Whether the block lies after the marks, where a save would write over it.
    follows_marks: bool,
}

/// Where blocks lie at the end of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trailer {
    /// The end of what the recorder wrote.
    pub content_end: u64,
    /// The length of the file without marks.
    pub marks_start: u64,
    /// The end of the last whole block. Anything after it is left from an interrupted save.
    pub marks_end: u64,
    pub section: Option<Section>,
}

/// The last section of the file's own format, whose size field is kept stretched to cover runlane's blocks. Perfetto
/// refuses a perf.data with bytes after its last section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Section {
    pub start: u64,
    /// The offset of the section's size field, which has 64 little-endian bits.
    pub size_at: u64,
    /// False in a damaged file, whose size field is left as it is.
    pub can_change: bool,
}

impl Trailer {
    /// The fingerprint of the file up to `end`, leaving out the section's size field, which a save changes.
    pub fn fingerprint(&self, source: &Source, end: u64) -> io::Result<u64> {
        let size_at = self.section.map_or(end, |section| section.size_at.min(end));
        let after_size = size_at + size_of::<u64>() as u64;
        source.fingerprint_of(&[0..size_at, end.min(after_size)..end])
    }

    /// The offset and the new bytes of the size field that make the section end at `end`, if there is one to change.
    pub fn size_for(&self, end: u64) -> Option<(u64, [u8; 8])> {
        let section = self.section.filter(|section| section.can_change)?;
        Some((section.size_at, (end - section.start).to_le_bytes()))
    }
}

/// The message for a block of a newer version. It calls the block's content `what`.
pub fn newer_version(what: &str) -> String {
    format!("a newer runlane wrote its {what}, which this one leaves untouched; upgrade runlane")
}

/// Wraps `body` in a block's opening and closing lines. `kind` starts with its space or dash.
fn block(kind: &str, version: u64, body: &str) -> Vec<u8> {
    let checksum = crc32fast::hash(body.as_bytes());
    [OPENING, format!("{kind} v{version} crc={checksum:08x}{body}").as_bytes(), CLOSING, b"\n"].concat()
}

/// The block that stores `marks`. Empty if there are no marks.
pub fn encode_marks(marks: &[Mark]) -> Vec<u8> {
    let mut body = String::new();
    for mark in marks {
        let end = mark.end.map_or("-".to_owned(), |end| end.nanos().to_string());
        let text = utf8_percent_encode(&mark.text, ESCAPED);
        let thread = mark.thread.map(|tid| format!(" tid={tid}")).unwrap_or_default();
        let id = mark.id.unwrap_or(0);
        let time = mark.time.nanos();
        let _ = write!(body, "\n# id={id} at={time} end={end}{thread} <{text}>");
    }
    if marks.is_empty() { Vec::new() } else { block(" marks", MARKS_VERSION, &body) }
}

/// A block whose lines are `payload` in base64. `kind` starts with its space or dash.
pub(super) fn binary_block(kind: &str, version: u64, payload: &[u8]) -> Vec<u8> {
    let mut body = String::new();
    for line in payload.chunks(LINE_PAYLOAD_BYTES) {
        body.push_str("\n# ");
        URL_SAFE_NO_PAD.encode_string(line, &mut body);
    }
    block(kind, version, &body)
}

/// The block that stores a cut's plan.
pub fn encode_cut(plan: &CutPlan) -> Vec<u8> {
    binary_block(" cut", CUT_VERSION, &plan_codec::encode(plan))
}

/// Parses one line of a block of marks, without its `# `.
fn decode_mark(line: &str) -> Option<Mark> {
    let (id, rest) = line.strip_prefix("id=")?.split_once(" at=")?;
    let (time, rest) = rest.split_once(" end=")?;
    let (end, text) = rest.strip_suffix('>')?.split_once(" <")?;
    let (end, thread) = match end.split_once(" tid=") {
        Some((end, tid)) => (end, Some(Tid(tid.parse().ok()?))),
        None => (end, None),
    };
    let end = if end == "-" { None } else { Some(Time::from_nanos(end.parse().ok()?)) };
    let text = percent_decode_str(text).decode_utf8().ok()?.into_owned();
    Some(Mark { time: Time::from_nanos(time.parse().ok()?), id: Some(id.parse().ok()?), end, text, thread })
}

/// Checks and decodes what [`binary_block`] wrote. An error is a message that calls the block's content `what`.
pub(super) fn decode_binary_block<T>(
    block: &[u8],
    what: &str,
    newest_version: u64,
    decode: fn(&[u8]) -> Option<T>,
) -> Result<T, String> {
    let mut payload = Vec::new();
    for line in checked_lines(block, what, newest_version)? {
        URL_SAFE_NO_PAD.decode_vec(line, &mut payload).map_err(|_| damaged(what))?;
    }
    decode(&payload).ok_or_else(|| damaged(what))
}

/// The kind of the block that holds marks.
pub const MARKS: &[u8] = b"marks";
const CUT: &[u8] = b"cut";

/// A block that [`find`] has found.
pub struct FoundBlock<'a> {
    pub bytes: Range<usize>,
    pub kind: &'a [u8],
    /// False for a torn block, which has no closing line.
    pub is_whole: bool,
}

/// Finds all blocks in `bytes`. A torn block runs to the start of the next block, or to the end of `bytes`.
pub fn find(bytes: &[u8]) -> Vec<FoundBlock<'_>> {
    let starts: Vec<usize> = memmem::find_iter(bytes, OPENING).collect();
    let limits = starts.iter().skip(1).copied().chain([bytes.len()]);
    let found = |(&start, limit): (&usize, usize)| {
        let end = memmem::find(&bytes[start..limit], CLOSING).map(|offset| {
            let end = start + offset + CLOSING.len();
            let newline =
                [&b"\n"[..], b"\r\n"].into_iter().find(|newline| bytes[end..limit].starts_with(newline));
            end + newline.map_or(0, <[u8]>::len)
        });
        let header = bytes.get(start + OPENING.len() + 1..limit).unwrap_or_default();
        let kind = header.split(u8::is_ascii_whitespace).next().unwrap_or_default();
        FoundBlock { bytes: start..end.unwrap_or(limit), kind, is_whole: end.is_some() }
    };
    starts.iter().zip(limits).map(found).collect()
}

/// Checks the version and the checksum of a whole block, and returns its lines without their `# `.
fn checked_lines(block: &[u8], what: &str, newest_version: u64) -> Result<Vec<String>, String> {
    let text = String::from_utf8_lossy(&block[OPENING.len()..]).replace('\r', "");
    let (header, rest) = text.split_at(text.find('\n').unwrap_or(0));
    let body = &rest[..rest.rfind("\n#-->").unwrap_or(0)];
    let mut words = header.trim_start().split(' ').skip(1);
    let version = words.next().and_then(|word| word.strip_prefix('v')?.parse().ok());
    if !version.is_some_and(|version| (1..=newest_version).contains(&version)) {
        return Err(newer_version(what));
    }
    if words.next() != Some(&format!("crc={:08x}", crc32fast::hash(body.as_bytes()))) {
        return Err(damaged(what));
    }
    Ok(body.split("\n# ").skip(1).map(str::to_owned).collect())
}

fn damaged(what: &str) -> String {
    format!("the block with its {what} is damaged, and is left untouched; restore the file from a copy")
}

impl Stored {
    /// Reads the last whole block of each kind.
    pub fn read_blocks(&mut self, bytes: &[u8]) {
        let found = find(bytes);
        let last = |kind: &[u8]| {
            let block = found.iter().rfind(|block| block.is_whole && block.kind == kind)?;
            Some(&bytes[block.bytes.clone()])
        };
        if let Some(block) = last(MARKS) {
            let decoded = checked_lines(block, "marks", MARKS_VERSION).and_then(|lines| {
                let marks: Option<Vec<Mark>> = lines.iter().map(|line| decode_mark(line)).collect();
                marks.ok_or_else(|| damaged("marks"))
            });
            match decoded {
                Ok(marks) => self.marks = marks,
                Err(reason) => self.unreadable_marks = Some(reason),
            }
        }
        if let Some(block) = last(CUT) {
            match decode_binary_block(block, "description as a cut", CUT_VERSION, plan_codec::decode) {
                Ok(plan) => self.cut = Some(plan),
                Err(reason) => self.unreadable_cut = Some(reason),
            }
        }
        let mut follows_marks = false;
        for block in &found {
            follows_marks |= block.kind == MARKS;
            if block.is_whole && ![MARKS, CUT].contains(&block.kind) {
                self.add_attachment(block.kind, &bytes[block.bytes.clone()], follows_marks);
            }
        }
    }

    fn add_attachment(&mut self, kind: &[u8], bytes: &[u8], follows_marks: bool) {
        let kind = String::from_utf8_lossy(kind).into_owned();
        self.attachments.retain(|earlier| earlier.kind != kind);
        self.attachments.push(PackedBlock { kind, bytes: bytes.to_vec(), follows_marks });
    }

    pub(super) fn attached(&self, kind: &str) -> Option<&[u8]> {
        self.attachments.iter().find(|block| block.kind == kind).map(|block| &block.bytes[..])
    }

    fn unknown(&self) -> impl Iterator<Item = &PackedBlock> {
        self.attachments.iter().filter(|block| !attachment::is_known(&block.kind))
    }

    /// The kinds of block that a newer release added.
    pub fn unknown_kinds(&self) -> impl Iterator<Item = &str> {
        self.unknown().map(|block| block.kind.as_str())
    }

    /// The blocks that a newer release added, to copy into a cut or into a save that replaces all our blocks.
    pub fn unknown_blocks(&self) -> Vec<u8> {
        self.unknown().flat_map(|block| &block.bytes).copied().collect()
    }

    /// The unknown blocks that must move in front of the marks before the marks can be replaced.
    pub fn blocks_in_the_way(&self) -> Vec<u8> {
        self.unknown().filter(|block| block.follows_marks).flat_map(|block| &block.bytes).copied().collect()
    }

    /// Reads the blocks at the end of a file. The cost depends on their size, not on the file's.
    pub fn from_trailer(source: &Source) -> io::Result<Stored> {
        let (tail_start, tail) = settled_tail(source)?;
        let mut stored = Stored::default();
        let offsets = locate_trailer(&tail);
        let has_trailer = offsets.is_some();
        if has_trailer {
            stored.read_blocks(&tail);
        }
        // What a recorder has added since the file was opened is not part of this trace.
        let [content_end, marks_start, marks_end] =
            offsets.unwrap_or([tail.len(); 3]).map(|offset| source.len().min(tail_start + offset as u64));
        let trailer = Trailer { content_end, marks_start, marks_end, section: None };
        stored.identity = trailer.fingerprint(source, trailer.content_end)?;
        stored.trailer = Some(trailer);
        Ok(stored)
    }

    /// The trailer, if a save needs to change nothing else in the file.
    pub fn replaceable_trailer(&self) -> Option<Trailer> {
        if self.needs_rewrite { None } else { self.trailer }
    }

    /// `source` without our blocks at its end.
    pub fn content(&self, source: &Source) -> Source {
        source.up_to(self.trailer.map_or(source.len(), |trailer| trailer.content_end))
    }
}

/// The offsets in `tail` of a [`Trailer`]'s `content_end`, `marks_start` and `marks_end`. `tail` is the last bytes of
/// the file. Returns `None` if `tail` has no block, or if someone else's text follows the blocks.
fn locate_trailer(tail: &[u8]) -> Option<[usize; 3]> {
    let found = find(tail);
    // An interrupted save may leave only the start of `OPENING`. It counts as ours from this many bytes on, since fewer
    // could be the end of the trace itself.
    const MIN_TORN_BYTES: usize = 3;
    let torn_opening = (MIN_TORN_BYTES..OPENING.len()).find(|&count| tail.ends_with(&OPENING[..count]));
    let torn_opening = torn_opening.map(|count| tail.len() - count);
    let content_end = found.first().map(|block| block.bytes.start).or(torn_opening)?;
    let marks_start = found.iter().find(|block| block.kind == MARKS).map(|block| block.bytes.start);
    let whole_end = found.iter().rfind(|block| block.is_whole).map_or(content_end, |block| block.bytes.end);
    let is_ours = |line: &[u8]| matches!(line, [] | [b'\r'] | [b'#', ..]);
    let marks_start = marks_start.unwrap_or(whole_end);
    let all_ours = tail[whole_end..].split(|&byte| byte == b'\n').all(is_ours);
    all_ours.then_some([content_end, marks_start, whole_end.max(marks_start)])
}

/// Repeats [`tail_in_alphabet`] until two reads agree. Readers take no lock, so a save can move the file's end
/// meanwhile.
fn settled_tail(source: &Source) -> io::Result<(u64, Vec<u8>)> {
    // A file that is being recorded never settles.
    const ATTEMPTS: usize = 20;
    let read = || tail_in_alphabet(&source.as_it_is_now()?);
    let mut tail = read()?;
    for _ in 0..ATTEMPTS {
        let previous = std::mem::replace(&mut tail, read()?);
        if previous == tail {
            break;
        }
    }
    Ok(tail)
}

/// The offset and the bytes of the longest end of the file that has only the characters of blocks. In a text trace that
/// stops at the last event, since every event has a `:`.
fn tail_in_alphabet(source: &Source) -> io::Result<(u64, Vec<u8>)> {
    let in_alphabet = |byte: &u8| byte.is_ascii_alphanumeric() || b" #<>!-_.,%=\r\n".contains(byte);
    let mut count: u64 = 4096;
    loop {
        let start = source.len().saturating_sub(count);
        let mut tail = source.bytes(start, count)?;
        match tail.iter().rposition(|byte| !in_alphabet(byte)) {
            Some(last_foreign) => {
                return Ok((start + last_foreign as u64 + 1, tail.split_off(last_foreign + 1)));
            }
            None if start == 0 || count >= limits::BLOCK_BYTES => return Ok((start, tail)),
            None => count *= 2,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mark(text: &str) -> Mark {
        let time = Time::from_nanos(1500);
        let end = Some(Time::from_nanos(2500));
        Mark { time, id: Some(7), end, text: text.to_owned(), thread: None }
    }

    #[test]
    fn a_block_is_the_documented_text() {
        let body = "\n# id=7 at=1500 end=2500 <caf%C3%A9%3A 5%25%0A>";
        let expected =
            format!("\n#<!-- runlane marks v2 crc={:08x}{body}\n#-->\n", crc32fast::hash(body.as_bytes()));
        assert_eq!(String::from_utf8(encode_marks(&[mark("café: 5%\n")])).unwrap(), expected);
    }

    #[test]
    fn a_torn_block_leaves_the_one_before_it() {
        let old = encode_marks(&[mark("old")]);
        let new = encode_marks(&[mark("new")]);
        for written in 0..new.len() - 1 {
            let bytes = [&old, &new[..written]].concat();
            let mut stored = Stored::default();
            stored.read_blocks(&bytes);
            assert_eq!(stored.marks, [mark("old")], "{written}");
            assert_eq!(locate_trailer(&bytes), Some([0, 0, old.len()]), "{written}");
        }
    }

    #[test]
    fn a_save_between_opening_and_reading_changes_only_the_marks() {
        let states = [vec![], vec![mark("short")], vec![mark("a good deal longer"), mark("and two")]];
        let file = tempfile::NamedTempFile::new().unwrap();
        let store = |marks: &[Mark]| {
            std::fs::write(&file, [b"a trace\0", &encode_marks(marks)[..]].concat()).unwrap();
            Source::new(file.reopen().unwrap()).unwrap()
        };
        for (before, after) in states.iter().flat_map(|a| states.iter().map(move |b| (a, b))) {
            let stale = store(before);
            let fresh = store(after);
            let stored = Stored::from_trailer(&stale).unwrap();
            assert_eq!((&stored.marks, stored.content(&stale).len()), (after, 8));
            assert_eq!(stored.identity, Stored::from_trailer(&fresh).unwrap().identity);
        }
    }

    #[test]
    fn text_after_a_block_is_not_ours_to_remove() {
        assert_eq!(locate_trailer(&[encode_marks(&[mark("a")]), b"my notes\n".to_vec()].concat()), None);
    }
}

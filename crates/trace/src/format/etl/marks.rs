//! Stores runlane's marks as native ETL marks, placed in time order among one CPU's events.
//!
//! Appending them would be cheaper, but no real file has a CPU whose time goes back, and Windows' tools warn of that.
//!
//! A *mark* is a user's comment on an instant or a range. A *host* is a buffer that may take marks. The *undo recipe*,
//! or undo block, is stored with the marks and says how to restore the original file byte for byte. *Ticks* are times
//! in the units of the trace's own clock.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};

use super::buffer::Buffer;
use super::file::Etl;
use super::header::{BUFFER_HEADER_BYTES, BUFFERS_WRITTEN_OFFSET, MODE_OFFSET};
use super::packer::{BufferPacker, PendingEvents};
use super::record::{Class, EtlEvent, EventIter, PERF_INFO, UNDO_BLOCK, full_event, hook};
use super::stamps::BufferStamper;
use super::undo::UndoRecipe;
use crate::base::bytes::{patch, text, until_nul};
use crate::base::error::{ErrorKind, Fallible};
use crate::event::{MARKS_VERSION, Mark, Tid, Time};
use crate::format::reader::{FilePiece, Scratch};

/// The length of the start of the file that holds the header fields which a save changes.
const HEAD_BYTES: usize = BUFFERS_WRITTEN_OFFSET + 4;
/// What follows the text of a mark that runlane saved, and tells it from a recorded mark.
const SUFFIX_START: &str = " [runlane v";
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

/// A mark that runlane saved.
pub enum OwnMark {
    Readable(Mark),
    /// A later release saved it, in a version that this one cannot read.
    Newer,
}

/// The event that stores `mark`. Its payload is `text [runlane v2 id=3 at=1500 end=2500]`. Text with a NUL in it is
/// percent-encoded and flagged `esc`.
pub fn event_for(mark: &Mark, ticks: u64) -> Vec<u8> {
    let (text, flag) = if mark.text.contains('\0') {
        (utf8_percent_encode(&mark.text, ESCAPED).to_string(), " esc")
    } else {
        (mark.text.clone(), "")
    };
    let end = mark.end.map(|end| format!(" end={}", end.nanos())).unwrap_or_default();
    let thread = mark.thread.map(|tid| format!(" tid={tid}")).unwrap_or_default();
    let version = MARKS_VERSION;
    let id = mark.id.unwrap_or(0);
    let time = mark.time.nanos();
    let payload = format!("{text}{SUFFIX_START}{version} id={id} at={time}{end}{thread}{flag}]\0");
    full_event(PERF_INFO, hook::MARK as u8, ticks, payload.as_bytes())
}

/// `None` unless `event` is a mark that runlane saved.
#[inline]
pub fn parse_own(event: &EtlEvent) -> Option<OwnMark> {
    if matches!(event.class, Class::Kernel(hook::MARK)) { parse_text(event.payload) } else { None }
}

#[cold]
fn parse_text(payload: &[u8]) -> Option<OwnMark> {
    let payload = text(until_nul(payload));
    let (comment, suffix) = payload.strip_suffix(']')?.rsplit_once(SUFFIX_START)?;
    let (version, fields) = suffix.split_once(' ')?;
    if !(1..=MARKS_VERSION).contains(&version.parse().ok()?) {
        return Some(OwnMark::Newer);
    }
    let field = |key: &str| fields.split(' ').find_map(|field| field.strip_prefix(key)?.parse::<u64>().ok());
    let comment = if fields.ends_with(" esc") {
        percent_decode(comment.as_bytes()).decode_utf8_lossy().into_owned()
    } else {
        comment.to_owned()
    };
    let time = Time::from_nanos(field("at=")?);
    let end = field("end=").map(Time::from_nanos);
    let id = field("id=")?.try_into().ok()?;
    let thread = field("tid=").map(|tid| Tid(tid as u32));
    Some(OwnMark::Readable(Mark { time, id: Some(id), end, text: comment, thread }))
}

/// The whole file with `marks` in place of the saved ones. Only the buffers that gain or lose marks are packed again.
/// With no marks the result is the original file, if the undo recipe still matches the file.
pub fn rewrite(etl: &Etl, marks: &[Mark]) -> Fallible<Vec<FilePiece>> {
    let recipe = UndoRecipe::of(etl)?;
    if marks.is_empty()
        && let Some(UndoRecipe(original)) = recipe
    {
        return Ok(original);
    }
    let order = etl.time_order();
    let hosts = host_buffers(etl, &order);
    // The new events, by the index of the buffer that takes them. `None` if no buffer can, so that new ones are needed.
    let mut additions: BTreeMap<Option<usize>, Vec<(u64, Vec<u8>)>> = BTreeMap::new();
    for mark in marks {
        let ticks = etl.header.clock.ticks(mark.time);
        // A mark goes into the last host that starts at or before it, or else into the first host.
        let started = hosts.partition_point(|&host| etl.buffers[host].contents.first_ticks <= Some(ticks));
        let host = hosts.get(started.saturating_sub(1)).copied();
        additions.entry(host).or_default().push((ticks, event_for(mark, ticks)));
    }

    // The first two pieces are the header buffer, whose count of buffers is known only at the end.
    let first = &etl.buffers[0];
    let mut head = etl.source.bytes(0, HEAD_BYTES as u64)?;
    head.resize(HEAD_BYTES, 0);
    let mut pieces = vec![
        FilePiece::New(head.clone()),
        FilePiece::Keep(HEAD_BYTES as u64..first.bytes.end.max(HEAD_BYTES as u64)),
    ];
    // Where among `pieces` the undo recipe goes: after the last host.
    let mut recipe_position = pieces.len();
    let mut added_buffers = 0_i64;
    let mut scratch = Scratch::default();
    let mut stamps = BufferStamper::after_all(etl);
    for index in order {
        let buffer = &etl.buffers[index];
        let events = additions.remove(&Some(index));
        let gains_marks = events.is_some();
        // Buffer 0, the header buffer, is in `pieces` already.
        if index > 0 && (gains_marks || buffer.contents.has_own_marks || buffer.contents.has_undo_block) {
            let mut packer =
                repack(etl, buffer, PendingEvents::new(events.unwrap_or_default()), &mut scratch)?;
            added_buffers += i64::from(packer.buffer_count) - 1;
            pieces.push(FilePiece::New(packer.take_as_replacement(&mut stamps)));
        } else if index > 0 {
            pieces.push(FilePiece::Keep(buffer.bytes.start..buffer.bytes.end.min(etl.source.len())));
        }
        if hosts.last() == Some(&index) {
            recipe_position = pieces.len();
        }
        // Bytes between buffers are damage, but they are the user's, so they are kept.
        let next = etl.buffers.get(index + 1).map_or(etl.source.len(), |next| next.bytes.start);
        if buffer.bytes.end < next {
            pieces.push(FilePiece::Keep(buffer.bytes.end..next));
        }
    }
    let is_cut_short = |buffer: &Buffer| buffer.bytes.end > etl.source.len();
    if is_cut_short(first) || etl.header.is_circular() && etl.buffers.iter().any(is_cut_short) {
        return Err(ErrorKind::Unreadable(
            "it is cut short where marks would go; export a range, and mark that".to_owned(),
        ));
    }
    if let Some(events) = additions.remove(&None) {
        let cpu = 0;
        let mut packer = BufferPacker::for_cpu(first, cpu, etl.header.buffer_size as usize, &etl.header);
        PendingEvents::new(events).push_before(u64::MAX, &mut packer)?;
        packer.flush();
        added_buffers += i64::from(packer.buffer_count);
        pieces.insert(recipe_position, FilePiece::New(packer.take(&mut stamps)));
        recipe_position += 1;
    }
    if let Some(recipe) = recipe {
        let host = hosts.last().map(|&index| &etl.buffers[index]);
        let mut packer = pack_recipe(etl, &recipe.encode_for(&pieces, etl)?, host, marks)?;
        added_buffers += i64::from(packer.buffer_count);
        pieces.insert(recipe_position, FilePiece::New(packer.take(&mut stamps)));
    }

    // A recording that was killed never wrote its count of buffers, and keeps its 0.
    if etl.header.buffers_written > 0 {
        let written = if etl.header.is_circular() {
            etl.buffers.len() as i64
        } else {
            etl.header.buffers_written.into()
        };
        patch(&mut head, BUFFERS_WRITTEN_OFFSET, &((written + added_buffers) as u32).to_le_bytes());
    }
    patch(&mut head, MODE_OFFSET, &etl.header.sequential_mode().to_le_bytes());
    pieces[0] = FilePiece::New(head);
    Ok(pieces)
}

/// Packs the undo recipe into new buffers. They follow `host`, the last buffer of the CPU that has the marks, both in
/// the file and in time.
fn pack_recipe(etl: &Etl, recipe: &[u8], host: Option<&Buffer>, marks: &[Mark]) -> Fallible<BufferPacker> {
    let last_mark = marks.iter().map(|mark| etl.header.clock.ticks(mark.time)).max();
    let last_of_host = host.map(|host| host.contents.all_ticks.latest);
    let ticks = last_mark.unwrap_or(0).max(last_of_host.unwrap_or(0));
    let size = etl.header.buffer_size as usize;
    let mut packer = BufferPacker::for_cpu(
        host.unwrap_or(&etl.buffers[0]),
        host.map_or(0, Buffer::cpu),
        size,
        &etl.header,
    );
    for fragment in recipe.chunks(BufferPacker::fragment_bytes(size)) {
        packer.push(&full_event(UNDO_BLOCK, 0, ticks, fragment))?;
    }
    packer.flush();
    Ok(packer)
}

/// The indexes of the buffers that may take marks, in time order. All are of one CPU: the one with the fewest buffers
/// that have events but cannot take marks, because they are damaged or special.
fn host_buffers(etl: &Etl, order: &[usize]) -> Vec<usize> {
    let has_events = |buffer: &Buffer| buffer.contents.first_ticks.is_some();
    let can_host = |buffer: &Buffer| buffer.is_ordinary() && buffer.contents.is_intact && has_events(buffer);
    let mut unfit_counts: BTreeMap<u32, u32> = BTreeMap::new();
    for buffer in etl.buffers.iter().filter(|buffer| !can_host(buffer) && has_events(buffer)) {
        *unfit_counts.entry(buffer.cpu()).or_default() += 1;
    }
    let cpus = etl.buffers.iter().filter(|buffer| can_host(buffer)).map(Buffer::cpu);
    let cpu = cpus.min_by_key(|cpu| (unfit_counts.get(cpu).copied().unwrap_or(0), *cpu));
    order
        .iter()
        .copied()
        .filter(|&index| can_host(&etl.buffers[index]) && Some(etl.buffers[index].cpu()) == cpu)
        .collect()
}

/// Packs the events of `buffer` again, with `marks` in place of runlane's old marks and undo block.
fn repack(
    etl: &Etl,
    buffer: &Buffer,
    mut marks: PendingEvents,
    scratch: &mut Scratch,
) -> Fallible<BufferPacker> {
    let (data, is_whole) = buffer.events(&etl.source, scratch)?;
    if !is_whole || !buffer.contents.is_intact {
        let offset = buffer.bytes.start;
        return Err(ErrorKind::Unreadable(format!(
            "the buffer at byte {offset} holds marks but is damaged; export a range, and mark that"
        )));
    }
    let mut packer =
        BufferPacker::like(buffer, (etl.header.buffer_size as usize).max(data.len() + BUFFER_HEADER_BYTES));
    let is_own = |event: &EtlEvent| parse_own(event).is_some() || event.class == Class::Provider(UNDO_BLOCK);
    for event in EventIter::new(data).filter(|event| !is_own(event)) {
        marks.push_before(event.ticks().unwrap_or(0), &mut packer)?;
        packer.push(&data[event.offset..event.end().min(data.len())])?;
    }
    marks.push_before(u64::MAX, &mut packer)?;
    packer.flush();
    Ok(packer)
}

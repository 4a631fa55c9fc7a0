//! Our marks as native ETL marks, placed in time order among one CPU's events.
//!
//! Appending would be cheaper, but no real file has a CPU whose time goes back, and Windows' tools warn of it.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};

use super::Etl;
use super::buffer::{Buffer, Packer};
use super::header::{BUFFER_HEADER_BYTES, BUFFERS_WRITTEN_AT, MODE_AT};
use super::record::{Class, Events, PERF_INFO, RawEvent, UNDO_BLOCK, full_event, hook};
use super::stamps::Stamps;
use super::undo::Recipe;
use crate::base::bytes::{patch, text, until_nul};
use crate::base::error::{ErrorKind, Fallible};
use crate::event::{MARKS_VERSION, Mark, Tid, Time};
use crate::format::reader::{Piece, Scratch};

/// The start of the file, as far as a save changes it.
const HEAD_BYTES: usize = BUFFERS_WRITTEN_AT + 4;
const SUFFIX: &str = " [runlane v";
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

pub enum OwnMark {
    Readable(Mark),
    Newer,
}

/// `text [runlane v2 id=3 at=1500 end=2500]`. Text with a NUL in it is percent-encoded and flagged `esc`.
pub fn event_for(mark: &Mark, ticks: u64) -> Vec<u8> {
    let (text, flag) = match mark.text.contains('\0') {
        true => (utf8_percent_encode(&mark.text, ESCAPED).to_string(), " esc"),
        false => (mark.text.clone(), ""),
    };
    let end = mark.end.map(|end| format!(" end={}", end.nanos())).unwrap_or_default();
    let thread = mark.thread.map(|tid| format!(" tid={tid}")).unwrap_or_default();
    let version = MARKS_VERSION;
    let id = mark.id.unwrap_or(0);
    let at = mark.time.nanos();
    let payload = format!("{text}{SUFFIX}{version} id={id} at={at}{end}{thread}{flag}]\0");
    full_event(PERF_INFO, hook::MARK as u8, ticks, payload.as_bytes())
}

#[inline]
pub fn parse_own(event: &RawEvent) -> Option<OwnMark> {
    if matches!(event.class, Class::Kernel(hook::MARK)) { parse_text(event.payload) } else { None }
}

#[cold]
fn parse_text(payload: &[u8]) -> Option<OwnMark> {
    let payload = text(until_nul(payload));
    let (comment, suffix) = payload.strip_suffix(']')?.rsplit_once(SUFFIX)?;
    let (version, fields) = suffix.split_once(' ')?;
    if !(1..=MARKS_VERSION).contains(&version.parse().ok()?) {
        return Some(OwnMark::Newer);
    }
    let number = |key: &str| fields.split(' ').find_map(|field| field.strip_prefix(key)?.parse::<u64>().ok());
    let comment = match fields.ends_with(" esc") {
        true => percent_decode(comment.as_bytes()).decode_utf8_lossy().into_owned(),
        false => comment.to_owned(),
    };
    let time = Time::from_nanos(number("at=")?);
    let end = number("end=").map(Time::from_nanos);
    let id = number("id=")?.try_into().ok()?;
    let thread = number("tid=").map(|tid| Tid(tid as u32));
    Some(OwnMark::Readable(Mark { time, id: Some(id), end, text: comment, thread }))
}

/// Events to slip in among others, each with its ticks, latest first.
pub struct Pending(Vec<(u64, Vec<u8>)>);

impl Pending {
    pub fn new(mut events: Vec<(u64, Vec<u8>)>) -> Pending {
        events.sort_by_key(|&(ticks, _)| ticks);
        events.reverse();
        Pending(events)
    }

    pub fn push_before(&mut self, ticks: u64, packer: &mut Packer) -> Fallible<()> {
        while let Some((_, event)) = self.0.pop_if(|(own, _)| *own < ticks) {
            packer.push(&event)?;
        }
        Ok(())
    }
}

pub fn rewrite(etl: &Etl, marks: &[Mark]) -> Fallible<Vec<Piece>> {
    let recipe = Recipe::of(etl)?;
    if marks.is_empty()
        && let Some(Recipe(original)) = recipe
    {
        return Ok(original);
    }
    let order = etl.time_order();
    let hosts = hosts(etl, &order);
    let mut additions: BTreeMap<Option<usize>, Vec<(u64, Vec<u8>)>> = BTreeMap::new();
    for mark in marks {
        let ticks = etl.header.clock.ticks(mark.time);
        let earlier = hosts.partition_point(|&host| etl.buffers[host].first_ticks <= Some(ticks));
        additions
            .entry(hosts.get(earlier.saturating_sub(1)).copied())
            .or_default()
            .push((ticks, event_for(mark, ticks)));
    }

    // The first two pieces are the header buffer, whose count of buffers is known only at the end.
    let first = &etl.buffers[0];
    let mut head = etl.source.bytes(0, HEAD_BYTES as u64)?;
    head.resize(HEAD_BYTES, 0);
    let mut pieces = vec![
        Piece::New(head.clone()),
        Piece::Keep(HEAD_BYTES as u64..first.bytes.end.max(HEAD_BYTES as u64)),
    ];
    let mut recipe_place = pieces.len();
    let mut added_buffers = 0_i64;
    let mut scratch = Scratch::default();
    let mut stamps = Stamps::after_all(etl);
    for number in order {
        let buffer = &etl.buffers[number];
        let events = additions.remove(&Some(number));
        if number > 0 && (events.is_some() || buffer.has_own_marks || buffer.has_undo_block) {
            let mut packer = repack(etl, buffer, Pending::new(events.unwrap_or_default()), &mut scratch)?;
            added_buffers += i64::from(packer.count) - 1;
            pieces.push(Piece::New(packer.take_in_its_place(&mut stamps)));
        } else if number > 0 {
            pieces.push(Piece::Keep(buffer.bytes.start..buffer.bytes.end.min(etl.source.len())));
        }
        if hosts.last() == Some(&number) {
            recipe_place = pieces.len();
        }
        // Whatever lies between buffers is damaged, but it is not ours to drop.
        let next = etl.buffers.get(number + 1).map_or(etl.source.len(), |next| next.bytes.start);
        pieces.extend((buffer.bytes.end < next).then_some(Piece::Keep(buffer.bytes.end..next)));
    }
    let is_cut_short = |buffer: &Buffer| buffer.bytes.end > etl.source.len();
    if is_cut_short(first) || etl.header.is_circular() && etl.buffers.iter().any(is_cut_short) {
        return Err(ErrorKind::Unreadable(
            "it is cut short where marks would go; export a range, and mark that".to_owned(),
        ));
    }
    if let Some(events) = additions.remove(&None) {
        let mut packer = Packer::for_cpu(first, 0, etl.header.buffer_size as usize, &etl.header);
        Pending::new(events).push_before(u64::MAX, &mut packer)?;
        packer.flush();
        added_buffers += i64::from(packer.count);
        pieces.insert(recipe_place, Piece::New(packer.take(&mut stamps)));
        recipe_place += 1;
    }
    if let Some(recipe) = recipe {
        let host = hosts.last().map(|&number| &etl.buffers[number]);
        let mut packer = pack_recipe(etl, &recipe.encode_for(&pieces, etl)?, host, marks)?;
        added_buffers += i64::from(packer.count);
        pieces.insert(recipe_place, Piece::New(packer.take(&mut stamps)));
    }

    // A recording that was killed never wrote its count.
    if etl.header.buffers_written > 0 {
        let written = if etl.header.is_circular() {
            etl.buffers.len() as i64
        } else {
            etl.header.buffers_written.into()
        };
        patch(&mut head, BUFFERS_WRITTEN_AT, &((written + added_buffers) as u32).to_le_bytes());
    }
    patch(&mut head, MODE_AT, &etl.header.sequential_mode().to_le_bytes());
    pieces[0] = Piece::New(head);
    Ok(pieces)
}

/// Buffers that follow `host`, the last of the CPU that has the marks, in the file and in time.
fn pack_recipe(etl: &Etl, recipe: &[u8], host: Option<&Buffer>, marks: &[Mark]) -> Fallible<Packer> {
    let last_mark = marks.iter().map(|mark| etl.header.clock.ticks(mark.time)).max();
    let ticks = last_mark.max(host.map(|host| host.times.all.latest())).unwrap_or(0);
    let size = etl.header.buffer_size as usize;
    let mut packer =
        Packer::for_cpu(host.unwrap_or(&etl.buffers[0]), host.map_or(0, Buffer::cpu), size, &etl.header);
    for fragment in recipe.chunks(Packer::fragment_bytes(size)) {
        packer.push(&full_event(UNDO_BLOCK, 0, ticks, fragment))?;
    }
    packer.flush();
    Ok(packer)
}

/// The buffers that may take marks: those of one CPU, if possible with none damaged and apart from the header's.
fn hosts(etl: &Etl, order: &[usize]) -> Vec<usize> {
    let can_host = |buffer: &Buffer| buffer.is_ordinary() && buffer.is_sound && buffer.first_ticks.is_some();
    let mut drawbacks: BTreeMap<u32, u32> = BTreeMap::new();
    for buffer in etl.buffers.iter().filter(|buffer| !can_host(buffer) && buffer.first_ticks.is_some()) {
        *drawbacks.entry(buffer.cpu()).or_default() += 1;
    }
    let cpus = etl.buffers.iter().filter(|buffer| can_host(buffer)).map(Buffer::cpu);
    let cpu = cpus.min_by_key(|cpu| (drawbacks.get(cpu), *cpu));
    order
        .iter()
        .copied()
        .filter(|&number| can_host(&etl.buffers[number]) && Some(etl.buffers[number].cpu()) == cpu)
        .collect()
}

fn repack(etl: &Etl, buffer: &Buffer, mut marks: Pending, scratch: &mut Scratch) -> Fallible<Packer> {
    let (data, is_whole) = buffer.events(&etl.source, scratch)?;
    if !is_whole || !buffer.is_sound {
        let at = buffer.bytes.start;
        return Err(ErrorKind::Unreadable(format!(
            "the buffer at byte {at} holds marks but is damaged; export a range, and mark that"
        )));
    }
    let mut packer =
        Packer::like(buffer, (etl.header.buffer_size as usize).max(data.len() + BUFFER_HEADER_BYTES));
    let is_ours = |event: &RawEvent| parse_own(event).is_some() || event.class == Class::Provider(UNDO_BLOCK);
    for event in Events::new(data).filter(|event| !is_ours(event)) {
        marks.push_before(event.ticks().unwrap_or(0), &mut packer)?;
        packer.push(&data[event.offset..event.end().min(data.len())])?;
    }
    marks.push_before(u64::MAX, &mut packer)?;
    packer.flush();
    Ok(packer)
}

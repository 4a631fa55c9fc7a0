//! Opening a Perfetto trace: one walk over its packets.

use std::io::Read;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::schema::{CLOCK_BOOT, CLOCK_REALTIME, TRACE_PACKET, bundle, compact, event, packet};
use super::wire::{self, Field, fields};
use super::{IN_UNPACKED, Perfetto, marks};
use crate::error::{ErrorKind, Fallible};
use crate::event::{Event, Loss, ProblemKind, Problems, Time};
use crate::format::bytes::{take_varint, text};
use crate::format::linux::state::StateTable;
use crate::format::reader::{Chunk, Index, Opened, OwnRecords};
use crate::format::source::{Source, Window};
use crate::format::spool::Spool;
use crate::limits;
use crate::monitor::Monitor;

const PACKET_TAG: u8 = 0x0A;

fn is_message(bytes: &[u8]) -> bool {
    let mut walk = fields(bytes);
    walk.by_ref().count();
    walk.finished().is_some()
}

fn leading_packets(bytes: &[u8]) -> impl Iterator<Item = Field<'_>> {
    fields(bytes).take_while(|field| field.encoded[0] == PACKET_TAG && is_message(field.bytes))
}

/// There is no signature, and the first byte is a newline, as in many texts.
pub fn recognise(head: &[u8]) -> bool {
    leading_packets(head).take(4).any(|packet| packet.encoded.iter().any(|&byte| byte < b'\t'))
}

pub struct Packet<'a> {
    /// Of the packet in the file, with its tag and length.
    pub place: Range<u64>,
    pub body: &'a [u8],
    /// It came out of the compressed packet at `place`.
    pub was_packed: bool,
}

/// Visits every packet, compressed ones unpacked. Returns where a torn or damaged end starts.
pub fn for_each_packet(
    source: &Source,
    monitor: &Monitor,
    problems: &mut Problems,
    mut visit: impl FnMut(Packet) -> Fallible<()>,
) -> Fallible<u64> {
    let (mut window, mut unpacked, mut offset) = (Window::default(), Vec::new(), 0);
    while offset < source.len() {
        monitor.reach(offset)?;
        let mut head = window.at(source, offset, 16)?;
        let available = head.len();
        let length =
            head.split_off_first().filter(|&&tag| tag == PACKET_TAG).and_then(|_| take_varint(&mut head));
        let body_at = available - head.len();
        let end = length.map(|length| offset.saturating_add(body_at as u64).saturating_add(length));
        let size = end
            .filter(|&end| end <= source.len() && end - offset <= limits::RECORD_BYTES)
            .map(|end| (end - offset) as usize);
        let body = match size {
            Some(size) => window.at(source, offset, size)?.get(body_at..size).filter(|body| is_message(body)),
            None => None,
        };
        let (Some(body), Some(end)) = (body, end) else {
            let resumed = next_plausible(source, &mut window, offset + 1, monitor)?;
            match (resumed, size, length) {
                (None, None, Some(length)) if end <= Some(source.len()) => {
                    limits::check_record("a packet", length).map(drop)?
                }
                (None, None, _) => problems.truncated("a packet", offset),
                _ => problems.damaged("the packet", offset),
            }
            let Some(resumed) = resumed else { return Ok(offset) };
            offset = resumed;
            continue;
        };
        match unpack(body, &mut unpacked)? {
            None => visit(Packet { place: offset..end, body, was_packed: false })?,
            Some(is_whole) => {
                let mut inner = fields(&unpacked);
                for field in inner.by_ref().filter(|field| field.number == TRACE_PACKET) {
                    visit(Packet { place: offset..end, body: field.bytes, was_packed: true })?;
                }
                if !is_whole || inner.finished().is_none() {
                    problems.damaged("part of the compressed packet", offset);
                }
            }
        }
        offset = end;
    }
    Ok(offset)
}

/// For a compressed packet, whether all of it unpacked.
fn unpack(body: &[u8], out: &mut Vec<u8>) -> Fallible<Option<bool>> {
    let Some(field) =
        fields(body).find(|field| matches!(field.number, packet::DEFLATED_PACKETS | packet::ZSTD_PACKETS))
    else {
        return Ok(None);
    };
    let decoder: Box<dyn Read> = match field.number {
        packet::ZSTD_PACKETS => Box::new(zstd::Decoder::with_buffer(field.bytes)?),
        _ => Box::new(flate2::bufread::ZlibDecoder::new(field.bytes)),
    };
    out.clear();
    let is_whole = decoder.take(limits::RECORD_BYTES + 1).read_to_end(out).is_ok();
    limits::check_record("a compressed packet", out.len() as u64)?;
    Ok(Some(is_whole))
}

/// The next place where a packet with a sequence id, which nested messages lack, is followed by another.
fn next_plausible(
    source: &Source,
    window: &mut Window,
    from: u64,
    monitor: &Monitor,
) -> Fallible<Option<u64>> {
    const LOOK_AHEAD: usize = 1 << 20;
    for start in (from..source.len()).step_by(LOOK_AHEAD) {
        monitor.reach(start)?;
        let bytes = window.at(source, start, 2 * LOOK_AHEAD)?;
        let is_plausible = |&at: &usize| {
            let Some(first) = fields(&bytes[at..]).next() else { return false };
            let has_id = fields(first.bytes)
                .take(16)
                .any(|field| field.encoded[0] == (packet::SEQUENCE_ID << 3) as u8);
            has_id
                && matches!(bytes.get(at + first.encoded.len()), None | Some(&PACKET_TAG))
                && is_message(first.bytes)
        };
        if let Some(at) =
            memchr::memchr_iter(PACKET_TAG, &bytes[..bytes.len().min(LOOK_AHEAD)]).find(is_plausible)
        {
            return Ok(Some(start + at as u64));
        }
    }
    Ok(None)
}

pub fn open(source: &Source, monitor: &Monitor) -> Fallible<Opened> {
    let mut indexer = Indexer { unpacked_limit: limits::unpacked_bytes(source.len()), ..Indexer::default() };
    let mut problems = Problems::default();
    let packets_end = for_each_packet(source, monitor, &mut problems, |packet| indexer.packet(&packet))?;
    indexer.index.problems.merge(&problems);
    let perfetto = Perfetto {
        source: source.clone(),
        unpacked: indexer.spool.take().map(Spool::finish).transpose()?,
        states: StateTable::for_release(&indexer.release),
        clock_offset: indexer.clock_offset.unwrap_or(0),
        own: OwnRecords { ranges: std::mem::take(&mut indexer.own_packets), records_end: packets_end },
    };
    let mut index = indexer.finish(&perfetto)?;
    index.stored.identity = perfetto.own.identity(source)?;
    Ok(Opened { index, reader: Box::new(perfetto) })
}

#[derive(Default)]
struct Indexer {
    index: Index,
    spool: Option<Spool>,
    unpacked_limit: u64,
    release: String,
    clock_offset: Option<i64>,
    own_packets: Vec<Range<u64>>,
    marks: marks::Collector,
    /// Each CPU's latest bundle, as an index into the chunks.
    latest_bundle: FxHashMap<u32, usize>,
    /// A CPU, its bundle before a loss, and when the one after starts.
    losses: Vec<(u32, Option<usize>, Time)>,
    /// The kernel's count of overwritten events, when tracing started and when it stopped.
    overruns: [u64; 2],
}

impl Indexer {
    fn packet(&mut self, packet: &Packet) -> Fallible<()> {
        if wire::number(packet.body, packet::SEQUENCE_ID) == Some(marks::SEQUENCE) {
            self.marks.packet(packet.body, &mut self.index.stored);
            if packet.was_packed {
                let reason = "another tool has compressed its marks, so they cannot be changed; export the trace, and mark that";
                self.index.stored.unreadable_marks = Some(reason.to_owned());
            } else {
                self.own_packets.push(packet.place.clone());
            }
            return Ok(());
        }
        if wire::number(packet.body, packet::MACHINE_ID).is_some_and(|machine| machine != 0) {
            self.index.problems.add(ProblemKind::UnknownVersion, 1, || {
                "packets from other machines than the host were left out".to_owned()
            });
            return Ok(());
        }
        for field in fields(packet.body) {
            match field.number {
                packet::FTRACE_EVENTS => self.bundle(packet, field.bytes)?,
                packet::PROCESS_TREE => {
                    let time = Time::from_nanos(wire::number(packet.body, packet::TIMESTAMP).unwrap_or(0));
                    self.add_chunk(packet, time, field.bytes.len() / 16)?;
                }
                packet::CLOCK_SNAPSHOT => {
                    self.index.wall_offset = self.index.wall_offset.or(wall_offset(field.bytes))
                }
                packet::SYSTEM_INFO => {
                    let release = wire::find(field.bytes, 1).and_then(|utsname| wire::find(utsname.bytes, 3));
                    self.release = release.map(|release| text(release.bytes)).unwrap_or_default();
                }
                packet::FTRACE_STATS => {
                    let cpus = fields(field.bytes).filter(|cpu| cpu.number == 2);
                    let total =
                        cpus.filter_map(|cpu| wire::number(cpu.bytes, 3)).fold(0, u64::saturating_add);
                    self.overruns[usize::from(wire::number(field.bytes, 1) == Some(2))] = total;
                }
                packet::CUT_BLOCK => self.index.stored.read_blocks(field.bytes),
                _ => {}
            }
        }
        Ok(())
    }

    fn add_chunk(&mut self, packet: &Packet, start: Time, weight: usize) -> Fallible<()> {
        let length = packet.body.len() as u64;
        let (end, detail) = if packet.was_packed {
            let spool = match &mut self.spool {
                Some(spool) => spool,
                none => none.insert(Spool::new(self.unpacked_limit)?),
            };
            spool.add(packet.body)?;
            (spool.len(), IN_UNPACKED)
        } else {
            (packet.place.end, 0)
        };
        self.index.chunks.push(Chunk { start, bytes: end - length..end, weight: weight as u32 + 1, detail });
        Ok(())
    }

    fn bundle(&mut self, packet: &Packet, bytes: &[u8]) -> Fallible<()> {
        let (mut cpu, mut lost, mut weight, mut clocks) = (0, false, 0, [None; 2]);
        for field in fields(bytes) {
            match field.number {
                bundle::CPU => cpu = field.value,
                bundle::LOST_EVENTS => lost = field.value != 0,
                bundle::EVENT => weight += 1,
                bundle::COMPACT_SCHED => weight += field.bytes.len() / 8,
                bundle::FTRACE_TIMESTAMP => clocks[0] = Some(field.value),
                bundle::BOOT_TIMESTAMP => clocks[1] = Some(field.value),
                _ => {}
            }
        }
        if cpu >= limits::CPUS as u64 {
            return Err(ErrorKind::Limit(format!(
                "the packet at byte {} is of CPU {cpu}, beyond {}",
                packet.place.start,
                limits::CPUS
            )));
        }
        let cpu = cpu as u32;
        if let (None, [Some(ftrace), Some(boot)]) = (self.clock_offset, clocks) {
            self.clock_offset = Some(boot.wrapping_sub(ftrace) as i64);
        }
        self.index.cpus = self.index.cpus.max(cpu + 1);
        let Some(first) = timestamps(bytes, 1).min() else { return Ok(()) };
        let start = Time::from_nanos(first).shifted(*self.clock_offset.get_or_insert(0));
        let before = self.latest_bundle.insert(cpu, self.index.chunks.len());
        if lost {
            self.losses.push((cpu, before, start));
        }
        self.add_chunk(packet, start, weight)
    }

    fn finish(mut self, perfetto: &Perfetto) -> Fallible<Index> {
        let total = self.overruns[1].saturating_sub(self.overruns[0]);
        let count = self.losses.len() as u64;
        for (number, (cpu, before, next)) in (0..).zip(self.losses) {
            let mut last = None;
            if let Some(chunk) = before.map(|before| &self.index.chunks[before]) {
                let source = perfetto
                    .unpacked
                    .as_ref()
                    .filter(|_| chunk.detail == IN_UNPACKED)
                    .unwrap_or(&perfetto.source);
                let packet = source.bytes(chunk.bytes.start, chunk.bytes.end - chunk.bytes.start)?;
                let latest = wire::find(&packet, packet::FTRACE_EVENTS)
                    .and_then(|bundle| timestamps(bundle.bytes, usize::MAX).max());
                last = latest.map(|last| Time::from_nanos(last).shifted(perfetto.clock_offset));
            }
            // Only the total is known, so it is shared out.
            let share = (total > 0).then(|| (total + number) / count);
            self.index.notices.push(Event::Loss(Loss::between(last, next, Some(cpu), share)).into());
        }
        Ok(self.index)
    }
}

/// Of a bundle's plain events, and of the first `limit` of each compact kind.
fn timestamps(bundle: &[u8], limit: usize) -> impl Iterator<Item = u64> {
    let plain = fields(bundle)
        .filter(|field| field.number == bundle::EVENT)
        .filter_map(|field| wire::number(field.bytes, event::TIMESTAMP));
    let columns = fields(bundle)
        .filter(|field| field.number == bundle::COMPACT_SCHED)
        .flat_map(|field| fields(field.bytes));
    let chains = columns
        .filter(|column| matches!(column.number, compact::SWITCH_TIMESTAMP | compact::WAKING_TIMESTAMP));
    plain.chain(chains.flat_map(move |chain| super::decode::running_sum(chain.bytes).take(limit)))
}

fn wall_offset(snapshot: &[u8]) -> Option<i64> {
    let clock = |id: u64| {
        let clock =
            fields(snapshot).find(|clock| clock.number == 1 && wire::number(clock.bytes, 1) == Some(id))?;
        wire::number(clock.bytes, 2)
    };
    Some(clock(CLOCK_REALTIME)?.wrapping_sub(clock(CLOCK_BOOT)?) as i64)
}

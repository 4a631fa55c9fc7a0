//! Values in time order, each of which holds until the next, with the least and the greatest in any range.
//!
//! Each is the step in time, then the step from the last whole number or else eight bytes. Every block starts afresh.

use runlane_trace::base::bytes::{put_varint, take_varint, unzigzag, zigzag};
use runlane_trace::event::{Level, Span, Time};
use runlane_trace::os::pages::Pages;
use serde::{Deserialize, Serialize};

const BLOCK_VALUES: usize = 64;
/// Two base-128 numbers of 64 bits.
const MAX_VALUE_BYTES: usize = 20;
/// The bounds of this many blocks are also kept together.
const GROUP_BLOCKS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub least: Level,
    pub greatest: Level,
}

impl Bounds {
    pub fn of(value: Level) -> Bounds {
        Bounds { least: value, greatest: value }
    }

    pub fn joined(self, other: Bounds) -> Bounds {
        Bounds { least: self.least.min(other.least), greatest: self.greatest.max(other.greatest) }
    }
}

#[derive(Serialize, Deserialize)]
struct Block {
    first: Time,
    address: usize,
    bounds: Bounds,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Levels {
    bytes: Pages,
    blocks: Vec<Block>,
    groups: Vec<Bounds>,
    len: usize,
    last_time: Time,
    last_whole: i64,
}

impl Levels {
    /// One that is earlier than the last is taken to come with it.
    pub fn push(&mut self, time: Time, value: Level) {
        let time = time.max(self.last_time);
        let bounds = Bounds::of(value);
        if self.len.is_multiple_of(BLOCK_VALUES) {
            self.groups.extend(self.blocks.len().is_multiple_of(GROUP_BLOCKS).then_some(bounds));
            let address = self.bytes.make_room(BLOCK_VALUES * MAX_VALUE_BYTES);
            self.blocks.push(Block { first: time, address, bounds });
            self.last_time = time;
            self.last_whole = 0;
        }
        let step = time - std::mem::replace(&mut self.last_time, time);
        put_varint(&mut self.bytes.open, step << 1 | u64::from(!matches!(value, Level::Whole(_))));
        match value {
            Level::Whole(whole) => put_varint(
                &mut self.bytes.open,
                zigzag(whole.wrapping_sub(std::mem::replace(&mut self.last_whole, whole)) as u64),
            ),
            real => self.bytes.open.extend(real.as_f64().to_le_bytes()),
        }
        for wider in
            self.blocks.last_mut().map(|block| &mut block.bounds).into_iter().chain(self.groups.last_mut())
        {
            *wider = wider.joined(bounds);
        }
        self.len += 1;
    }

    pub fn seal(&mut self) {
        self.bytes.shrink();
        self.blocks.shrink_to_fit();
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// From the first value to the last.
    pub fn extent(&self) -> Option<Span> {
        Some(Span::new(self.blocks.first()?.first, self.last_time))
    }

    /// Of all its values.
    pub fn bounds(&self) -> Option<Bounds> {
        self.groups.iter().copied().reduce(Bounds::joined)
    }

    fn block_values(&self, block: usize) -> impl Iterator<Item = (Time, Level)> {
        let (mut rest, mut time) = self
            .blocks
            .get(block)
            .map_or((&[][..], Time::MIN), |block| (self.bytes.bytes_from(block.address), block.first));
        let mut whole = 0_i64;
        let next = move || {
            let step = take_varint(&mut rest)?;
            time = time + (step >> 1);
            if step & 1 == 1 {
                return Some((time, Level::Real(f64::from_le_bytes(*rest.split_off(..8)?.first_chunk()?))));
            }
            whole = whole.wrapping_add(unzigzag(take_varint(&mut rest)?) as i64);
            Some((time, Level::Whole(whole)))
        };
        std::iter::from_fn(next).take(BLOCK_VALUES)
    }

    /// The last that starts before `time`, or else the first.
    fn block_before(&self, time: Time) -> usize {
        self.blocks.partition_point(|block| block.first < time).saturating_sub(1)
    }

    /// The last before `time`, if there is one, and all from `time` on.
    pub fn around_and_after(&self, time: Time) -> impl Iterator<Item = (Time, Level)> {
        let first = self.block_before(time);
        let earlier = self.block_values(first).take_while(|&(own, _)| own < time).count();
        (first..self.blocks.len()).flat_map(|block| self.block_values(block)).skip(earlier.saturating_sub(1))
    }

    /// The value at `time`, and from when to when it holds. The last holds for ever.
    pub fn step_at(&self, time: Time) -> Option<(Span, Level)> {
        let mut values = self.around_and_after(time + 1);
        let (from, value) = values.next().filter(|&(from, _)| from <= time)?;
        Some((Span::new(from, values.next().map_or(Time::MAX, |(next, _)| next)), value))
    }

    /// Of the values that hold at any time from `span.from` until, but not at, `span.to`.
    pub fn bounds_in(&self, span: Span) -> Option<Bounds> {
        let first = self.block_before(span.from);
        let last = self.block_before(span.to);
        let mut found: Option<Bounds> = None;
        let mut at_start: Option<Level> = None;
        let mut add = |bounds: Bounds| found = Some(found.map_or(bounds, |found| found.joined(bounds)));
        for (time, value) in self.block_values(first).take_while(|&(time, _)| time < span.to) {
            at_start = if time < span.from { Some(value) } else { at_start.filter(|_| time > span.from) };
            if time >= span.from {
                add(Bounds::of(value));
            }
        }
        let is_replaced_at_once = self.blocks.get(first + 1).is_some_and(|next| next.first == span.from);
        at_start.filter(|_| !is_replaced_at_once).map(Bounds::of).into_iter().for_each(&mut add);
        let mut block = first + 1;
        while block < last {
            let is_whole_group = block.is_multiple_of(GROUP_BLOCKS) && block + GROUP_BLOCKS <= last;
            add(if is_whole_group { self.groups[block / GROUP_BLOCKS] } else { self.blocks[block].bounds });
            block += if is_whole_group { GROUP_BLOCKS } else { 1 };
        }
        if last > first {
            self.block_values(last)
                .take_while(|&(time, _)| time < span.to)
                .for_each(|(_, value)| add(Bounds::of(value)));
        }
        found
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes.heap_bytes() + size_of_val(&self.blocks[..]) + size_of_val(&self.groups[..])
    }
}

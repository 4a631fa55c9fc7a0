//! A counter's values in time order, each of which holds until the next, with the minimum and maximum in any range.
//!
//! Values are stored in blocks that decode on their own. Each value is a varint of the time since the previous one,
//! whose lowest bit is set for a real number. Then comes the real's eight bytes, or else a zigzag varint of the
//! difference from the previous whole number. Each block, and each group of blocks, keeps the bounds of its values, so
//! a range query decodes only the blocks at its two ends.
//!
//! A `Level` is one value: a whole or a real number.

use runlane_trace::base::bytes::{put_varint, take_varint, unzigzag, zigzag};
use runlane_trace::event::{Level, Span, Time};
use runlane_trace::os::pages::Pages;
use serde::{Deserialize, Serialize};

const BLOCK_VALUES: usize = 64;
/// The most that one value takes: two varints of 64 bits.
const MAX_VALUE_BYTES: usize = 20;
/// The number of blocks in a group.
const GROUP_BLOCKS: usize = 64;

/// The minimum and maximum of some values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub least: Level,
    pub greatest: Level,
}

impl Bounds {
    pub fn of(value: Level) -> Bounds {
        Bounds { least: value, greatest: value }
    }

    /// The bounds of both sets of values together.
    pub fn joined(self, other: Bounds) -> Bounds {
        Bounds { least: self.least.min(other.least), greatest: self.greatest.max(other.greatest) }
    }
}

#[derive(Serialize, Deserialize)]
struct LevelBlock {
    /// The time of the block's first value.
    first: Time,
    /// Where the block starts in [`Levels::bytes`].
    address: usize,
    bounds: Bounds,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Levels {
    bytes: Pages,
    blocks: Vec<LevelBlock>,
    /// The bounds of each group of [`GROUP_BLOCKS`] blocks.
    groups: Vec<Bounds>,
    len: usize,
    last_time: Time,
    /// The last whole number in the last block, from which the next one's difference is taken.
    last_whole: i64,
}

impl Levels {
    /// Appends a value. A `time` earlier than the last value's is raised to that.
    pub fn push(&mut self, time: Time, value: Level) {
        let time = time.max(self.last_time);
        let bounds = Bounds::of(value);
        if self.len.is_multiple_of(BLOCK_VALUES) {
            if self.blocks.len().is_multiple_of(GROUP_BLOCKS) {
                self.groups.push(bounds);
            }
            let address = self.bytes.make_room(BLOCK_VALUES * MAX_VALUE_BYTES);
            self.blocks.push(LevelBlock { first: time, address, bounds });
            self.last_time = time;
            self.last_whole = 0;
        }
        let elapsed = time - self.last_time;
        self.last_time = time;
        let is_real = !matches!(value, Level::Whole(_));
        put_varint(&mut self.bytes.open, elapsed << 1 | u64::from(is_real));
        match value {
            Level::Whole(whole) => {
                put_varint(&mut self.bytes.open, zigzag(whole.wrapping_sub(self.last_whole) as u64));
                self.last_whole = whole;
            }
            real => self.bytes.open.extend(real.as_f64().to_le_bytes()),
        }
        if let Some(block) = self.blocks.last_mut() {
            block.bounds = block.bounds.joined(bounds);
        }
        if let Some(group) = self.groups.last_mut() {
            *group = group.joined(bounds);
        }
        self.len += 1;
    }

    /// Frees spare capacity, once all values have been pushed.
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

    /// The span from the first value's time to the last value's.
    pub fn extent(&self) -> Option<Span> {
        Some(Span::new(self.blocks.first()?.first, self.last_time))
    }

    /// The bounds of all the values.
    pub fn bounds(&self) -> Option<Bounds> {
        self.groups.iter().copied().reduce(Bounds::joined)
    }

    /// Decodes one block. A block that does not exist has no values.
    fn block_values(&self, block: usize) -> impl Iterator<Item = (Time, Level)> {
        let (mut rest, mut time) = match self.blocks.get(block) {
            Some(block) => (self.bytes.bytes_from(block.address), block.first),
            None => (&[][..], Time::MIN),
        };
        let mut whole = 0_i64;
        let next = move || {
            let header = take_varint(&mut rest)?;
            time = time + (header >> 1);
            let is_real = header & 1 == 1;
            if is_real {
                let bytes = rest.split_off(..8)?.first_chunk()?;
                return Some((time, Level::Real(f64::from_le_bytes(*bytes))));
            }
            whole = whole.wrapping_add(unzigzag(take_varint(&mut rest)?) as i64);
            Some((time, Level::Whole(whole)))
        };
        std::iter::from_fn(next).take(BLOCK_VALUES)
    }

    /// The last block that starts before `time`, or else the first block.
    fn block_before(&self, time: Time) -> usize {
        self.blocks.partition_point(|block| block.first < time).saturating_sub(1)
    }

    /// The last value before `time`, if there is one, and then all values from `time` on.
    pub fn around_and_after(&self, time: Time) -> impl Iterator<Item = (Time, Level)> {
        let first = self.block_before(time);
        let earlier = self.block_values(first).take_while(|&(recorded, _)| recorded < time).count();
        (first..self.blocks.len()).flat_map(|block| self.block_values(block)).skip(earlier.saturating_sub(1))
    }

    /// The value at `time`, and the span in which it holds. The last value holds for ever.
    pub fn step_at(&self, time: Time) -> Option<(Span, Level)> {
        let mut values = self.around_and_after(time + 1);
        let (from, value) = values.next().filter(|&(from, _)| from <= time)?;
        Some((Span::new(from, values.next().map_or(Time::MAX, |(next, _)| next)), value))
    }

    /// The bounds of the values that hold at any time from `span.from` until, but not at, `span.to`.
    pub fn bounds_in(&self, span: Span) -> Option<Bounds> {
        let first = self.block_before(span.from);
        let last = self.block_before(span.to);
        let mut found: Option<Bounds> = None;
        // The value from before the span that still holds at its start.
        let mut carried_in: Option<Level> = None;
        let mut add = |bounds: Bounds| found = Some(found.map_or(bounds, |found| found.joined(bounds)));
        for (time, value) in self.block_values(first).take_while(|&(time, _)| time < span.to) {
            if time < span.from {
                carried_in = Some(value);
                continue;
            }
            if time == span.from {
                carried_in = None;
            }
            add(Bounds::of(value));
        }
        let is_replaced_at_once = self.blocks.get(first + 1).is_some_and(|next| next.first == span.from);
        if let Some(value) = carried_in
            && !is_replaced_at_once
        {
            add(Bounds::of(value));
        }
        let mut block = first + 1;
        while block < last {
            let is_whole_group = block.is_multiple_of(GROUP_BLOCKS) && block + GROUP_BLOCKS <= last;
            if is_whole_group {
                add(self.groups[block / GROUP_BLOCKS]);
                block += GROUP_BLOCKS;
            } else {
                add(self.blocks[block].bounds);
                block += 1;
            }
        }
        if last > first {
            for (_, value) in self.block_values(last).take_while(|&(time, _)| time < span.to) {
                add(Bounds::of(value));
            }
        }
        found
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes.heap_bytes() + size_of_val(&self.blocks[..]) + size_of_val(&self.groups[..])
    }
}

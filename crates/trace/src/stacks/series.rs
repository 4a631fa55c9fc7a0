//! A [`Series`]: one thread's occurrences of one role, in time order, packed into about six bytes each. An *occurrence*
//! is a stack at a time, and its *role* says why it was taken, such as for a CPU sample or a wake-up.
//!
//! An occurrence is two varints: the time since the previous occurrence, and the stack. The lowest bit of the first
//! says that a third varint follows with the change in weight. The lowest bit of the second is `in_interrupt`. Each
//! block of occurrences starts afresh, so that reading can begin there.

use serde::{Deserialize, Serialize};

use super::StackId;
use crate::base::bytes::{put_varint, take_varint, unzigzag, zigzag};
use crate::event::{Span, Time};
use crate::os::pages::Pages;

const BLOCK_OCCURRENCES: usize = 64;
/// The length of three varints of 64, 33 and 64 bits.
const MAX_OCCURRENCE_BYTES: usize = 25;

/// A stack that was recorded at a certain time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Occurrence {
    pub time: Time,
    pub stack: StackId,
    /// What a sample stands for, in the trace's [`Unit`](super::Unit), or the length of a recorded wait.
    pub weight: u64,
    /// Whether the sample was taken in an interrupt that struck the thread.
    pub in_interrupt: bool,
}

impl Occurrence {
    pub fn new(time: Time, stack: StackId) -> Occurrence {
        Occurrence { time, stack, ..Occurrence::default() }
    }
}

/// The index entry for one block of occurrences.
#[derive(Serialize, Deserialize)]
struct SeriesBlock {
    first_time: Time,
    /// Where the block starts in [`Series::bytes`].
    address: usize,
    /// The wrapping sum of the weights in all earlier blocks.
    weight_before: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Series {
    bytes: Pages,
    blocks: Vec<SeriesBlock>,
    len: usize,
    /// The latest occurrence that was pushed, which the next is encoded against.
    last: Occurrence,
    /// The wrapping sum of all weights.
    total_weight: u64,
    is_disordered: bool,
}

impl Series {
    /// Adds an occurrence. They may come in any order, until [`Self::seal`] is called.
    #[inline]
    pub(super) fn push(&mut self, next: Occurrence) {
        self.is_disordered |= next.time < self.last.time;
        if self.len.is_multiple_of(BLOCK_OCCURRENCES) {
            self.blocks.push(SeriesBlock {
                first_time: next.time,
                address: self.bytes.make_room(BLOCK_OCCURRENCES * MAX_OCCURRENCE_BYTES),
                weight_before: self.total_weight,
            });
            self.last = Occurrence::new(next.time, StackId::EMPTY);
        }
        let time_delta = zigzag(next.time.nanos().wrapping_sub(self.last.time.nanos()));
        let weight_changes = next.weight != self.last.weight;
        put_varint(&mut self.bytes.open, time_delta << 1 | u64::from(weight_changes));
        put_varint(&mut self.bytes.open, u64::from(next.stack.0) << 1 | u64::from(next.in_interrupt));
        if weight_changes {
            put_varint(&mut self.bytes.open, zigzag(next.weight.wrapping_sub(self.last.weight)));
        }
        self.len += 1;
        self.last = next;
        self.total_weight = self.total_weight.wrapping_add(next.weight);
    }

    /// Sorts the occurrences by time if need be, and frees spare capacity.
    pub(super) fn seal(&mut self) {
        if self.is_disordered {
            let mut sorted: Vec<Occurrence> = self.iter().collect();
            sorted.sort_by_key(|occurrence| occurrence.time);
            *self = sorted.into_iter().collect();
        }
        self.bytes.shrink();
        self.blocks.shrink_to_fit();
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes.heap_bytes() + self.blocks.capacity() * size_of::<SeriesBlock>()
    }

    /// From the first occurrence to the last.
    pub fn span(&self) -> Option<Span> {
        Some(Span::new(self.blocks.first()?.first_time, self.last.time))
    }

    pub fn iter(&self) -> impl Iterator<Item = Occurrence> + '_ {
        self.starting_with_block(0)
    }

    pub fn starting_at(&self, time: Time) -> impl Iterator<Item = Occurrence> + '_ {
        self.starting_with_block(self.block_before(time)).skip_while(move |occurrence| occurrence.time < time)
    }

    pub fn within(&self, span: Span) -> impl Iterator<Item = Occurrence> + '_ {
        self.starting_at(span.from).take_while(move |occurrence| occurrence.time <= span.to)
    }

    /// The wrapping sum of the weights of all occurrences before `time`.
    pub fn weight_before(&self, time: Time) -> u64 {
        let block = self.block_before(time);
        let before = self.blocks.get(block).map_or(0, |block| block.weight_before);
        let earlier = self.starting_with_block(block).take_while(|occurrence| occurrence.time < time);
        earlier.fold(before, |sum, occurrence| sum.wrapping_add(occurrence.weight))
    }

    /// The last block that starts before `time`, or else block 0.
    fn block_before(&self, time: Time) -> usize {
        self.blocks.partition_point(|block| block.first_time < time).saturating_sub(1)
    }

    fn starting_with_block(&self, block: usize) -> impl Iterator<Item = Occurrence> + '_ {
        let mut rest: &[u8] = &[];
        let mut index = block * BLOCK_OCCURRENCES;
        let mut last = Occurrence::default();
        std::iter::from_fn(move || {
            if index.is_multiple_of(BLOCK_OCCURRENCES) {
                let block = self.blocks.get(index / BLOCK_OCCURRENCES)?;
                rest = self.bytes.bytes_from(block.address);
                last = Occurrence::new(block.first_time, StackId::EMPTY);
            }
            let time_delta = take_varint(&mut rest)?;
            let stack = take_varint(&mut rest)?;
            let weight_changes = time_delta & 1 == 1;
            let weight_delta = if weight_changes { unzigzag(take_varint(&mut rest)?) } else { 0 };
            index += 1;
            last = Occurrence {
                time: Time::from_nanos(last.time.nanos().wrapping_add(unzigzag(time_delta >> 1))),
                stack: StackId((stack >> 1) as u32),
                weight: last.weight.wrapping_add(weight_delta),
                in_interrupt: stack & 1 == 1,
            };
            Some(last)
        })
    }
}

impl FromIterator<Occurrence> for Series {
    fn from_iter<Occurrences: IntoIterator<Item = Occurrence>>(occurrences: Occurrences) -> Series {
        let mut series = Series::default();
        for occurrence in occurrences {
            series.push(occurrence);
        }
        series
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_answers_as_a_sorted_list_does() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let latest = *random.choice(&[5, 1000, Time::MAX.nanos()]).unwrap();
            let mut expected: Vec<Occurrence> = (0..random.usize(..600))
                .map(|_| Occurrence {
                    time: Time::from_nanos(random.u64(..=latest)),
                    stack: StackId(random.u32(..)),
                    weight: *random.choice(&[0, 1000, 1000, u64::MAX]).unwrap(),
                    in_interrupt: random.bool(),
                })
                .collect();
            let mut series: Series = expected.iter().copied().collect();
            series.seal();
            expected.sort_by_key(|occurrence| occurrence.time);
            for _ in 0..20 {
                let [from, to] = [(); 2].map(|()| Time::from_nanos(random.u64(..=latest)));
                let span = Span::new(from, to);
                assert!(
                    series
                        .within(span)
                        .eq(expected.iter().copied().filter(|occurrence| span.contains(occurrence.time)))
                );
                let earlier = expected.iter().filter(|occurrence| occurrence.time < from);
                assert_eq!(
                    series.weight_before(from),
                    earlier.fold(0, |sum, occurrence| occurrence.weight.wrapping_add(sum))
                );
            }
        }
    }

    #[test]
    fn an_occurrence_takes_under_eight_bytes() {
        let sample = |number: u64| Occurrence {
            weight: 10_000_000,
            ..Occurrence::new(Time::from_nanos(number * 10_000_000), StackId(1_000_000 - number as u32))
        };
        let mut series: Series = (0..10_000).map(sample).collect();
        series.seal();
        assert!(series.heap_bytes() < 8 * series.len(), "{}", series.heap_bytes());
    }
}

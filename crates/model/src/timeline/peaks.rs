//! A tree of maxima over a lane's blocks, so that a search for long intervals can skip the blocks that have none.
//!
//! A thread's *lane* is its sequence of intervals. It is stored in *blocks*, each with up to 32 runs and the waits and
//! ready intervals before them.

use std::iter::successors;

use serde::{Deserialize, Serialize};

/// How many entries of one level an entry of the next level covers.
const FAN_OUT: usize = 16;

/// The kind of interval that a search is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntervalKind {
    Ready = 0,
    Waiting = 1,
}

/// The [`rank`]s of the longest ready interval and of the longest wait, indexed by [`IntervalKind`].
type Peak = [u32; 2];

/// A length in half the bits, in the same order as the lengths. Up to two seconds it is exact, so that a search can pass
/// over intervals that only equal its best. Beyond that it counts milliseconds, and the search checks what it finds.
fn rank(nanos: u64) -> u32 {
    const EXACT_BELOW: u64 = 1 << 31;
    let rank = if nanos < EXACT_BELOW { nanos } else { EXACT_BELOW + (nanos >> 20) };
    u32::try_from(rank).unwrap_or(u32::MAX)
}

/// The tree, in post-order: an entry for each block, and after each full group of [`FAN_OUT`] entries their maximum. So
/// it only ever grows at its end.
#[derive(Default, Serialize, Deserialize)]
pub struct Peaks {
    entries: Vec<Peak>,
}

/// The index of the maximum of the `FAN_OUT.pow(level)` blocks that end with block `last`.
fn entry_index(last: usize, level: usize) -> usize {
    // Before that block come `last` entries of level 0, `last / FAN_OUT` entries of level 1, and so on.
    successors(Some(last), |&groups| (groups >= FAN_OUT).then_some(groups / FAN_OUT)).sum::<usize>() + level
}

fn higher(a: Peak, b: &Peak) -> Peak {
    [a[0].max(b[0]), a[1].max(b[1])]
}

impl Peaks {
    /// Adds a block's longest ready interval and longest wait. Blocks must be added in order.
    pub fn push(&mut self, block: usize, longest: [u64; 2]) {
        self.entries.push(longest.map(rank));
        let mut level = 0;
        let mut group_blocks = 1;
        while (block + 1).is_multiple_of(group_blocks * FAN_OUT) {
            let members =
                (0..FAN_OUT).map(|member| &self.entries[entry_index(block - member * group_blocks, level)]);
            self.entries.push(members.fold([0; 2], higher));
            level += 1;
            group_blocks *= FAN_OUT;
        }
    }

    /// The first block in `block..limit` that may hold an interval of `kind` that lasts `min_nanos`, or else `limit`.
    pub fn skip(&self, mut block: usize, limit: usize, kind: IntervalKind, min_nanos: u64) -> usize {
        let min_rank = rank(min_nanos);
        while block < limit {
            // Climb to the largest group that starts at this block and has nothing long enough.
            let mut blocks_to_skip = 0;
            let mut group_blocks = 1;
            for level in 0.. {
                // `group_blocks` is a power of two, so this tests whether `block` is a multiple of it.
                let starts_group = block & (group_blocks - 1) == 0;
                let peak = self.entries.get(entry_index(block + group_blocks - 1, level));
                if !starts_group || peak.is_none_or(|peak| peak[kind as usize] >= min_rank) {
                    break;
                }
                blocks_to_skip = group_blocks;
                group_blocks *= FAN_OUT;
            }
            if blocks_to_skip == 0 {
                return block;
            }
            block += blocks_to_skip;
        }
        limit
    }
}

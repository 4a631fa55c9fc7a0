//! The longest interval in each block, with maxima above them, to skip blocks that have nothing long.

use std::iter::successors;

use serde::{Deserialize, Serialize};

const FAN_OUT: usize = 16;

/// What a search for long intervals is after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntervalKind {
    Ready = 0,
    Waiting = 1,
}

/// Upper bounds: half the size of exact values, and the search checks what it finds.
type Peak = [f32; 2];

/// One vector, in which each full group of entries is followed by their maximum.
#[derive(Default, Serialize, Deserialize)]
pub struct Peaks {
    entries: Vec<Peak>,
}

/// Of the maximum of the `FAN_OUT.pow(level)` blocks that end with `last`.
fn place(last: usize, level: usize) -> usize {
    successors(Some(last), |&groups| (groups >= FAN_OUT).then_some(groups / FAN_OUT)).sum::<usize>() + level
}

fn higher(a: Peak, b: &Peak) -> Peak {
    [a[0].max(b[0]), a[1].max(b[1])]
}

impl Peaks {
    /// Blocks must come in order.
    pub fn push(&mut self, block: usize, longest: [u64; 2]) {
        self.entries.push(longest.map(|nanos| (nanos as f32).next_up()));
        let mut level = 0;
        let mut group = 1;
        while (block + 1).is_multiple_of(group * FAN_OUT) {
            let members = (0..FAN_OUT).map(|member| &self.entries[place(block - member * group, level)]);
            self.entries.push(members.fold([0.0; 2], higher));
            level += 1;
            group *= FAN_OUT;
        }
    }

    /// The first block from `block` on, and before `limit`, that may hold such an interval; else `limit`.
    pub fn skip(&self, mut block: usize, limit: usize, kind: IntervalKind, min_nanos: u64) -> usize {
        while block < limit {
            let mut too_short = 0;
            let mut group = 1;
            for level in 0.. {
                let peak =
                    self.entries.get(place(block + group - 1, level)).filter(|_| block & (group - 1) == 0);
                if peak.is_none_or(|peak| peak[kind as usize] >= min_nanos as f32) {
                    break;
                }
                too_short = group;
                group *= FAN_OUT;
            }
            if too_short == 0 {
                return block;
            }
            block += too_short;
        }
        limit
    }
}

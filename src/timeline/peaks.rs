//! The longest stretch in each block, with maxima above them, to skip blocks that have nothing long.

const FAN_OUT: usize = 16;

/// What a search for long stretches is after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stretch {
    Ready = 0,
    Waiting = 1,
}

/// Upper bounds: half the size of exact values, and the search checks what it finds.
type Peak = [f32; 2];

#[derive(Default)]
pub struct Peaks {
    levels: Vec<Vec<Peak>>,
}

fn higher(a: Peak, b: &Peak) -> Peak {
    [a[0].max(b[0]), a[1].max(b[1])]
}

impl Peaks {
    pub fn push(&mut self, longest: [u64; 2]) {
        let mut peak = longest.map(|nanos| (nanos as f32).next_up());
        for level in 0.. {
            if level == self.levels.len() {
                self.levels.push(Vec::new());
            }
            let peaks = &mut self.levels[level];
            peaks.push(peak);
            // Only full groups have an entry above them.
            if !peaks.len().is_multiple_of(FAN_OUT) {
                break;
            }
            peak = peaks[peaks.len() - FAN_OUT..].iter().fold([0.0; 2], higher);
        }
    }

    /// The first block from `block` on, and before `limit`, that may hold such a stretch; else `limit`.
    pub fn skip(&self, mut block: usize, limit: usize, stretch: Stretch, at_least: u64) -> usize {
        while block < limit {
            let (mut too_short, mut group) = (0, 1);
            for peaks in &self.levels {
                let peak = peaks.get(block / group).filter(|_| block.is_multiple_of(group));
                if peak.is_none_or(|peak| peak[stretch as usize] >= at_least as f32) {
                    break;
                }
                (too_short, group) = (group, group * FAN_OUT);
            }
            if too_short == 0 {
                return block;
            }
            block += too_short;
        }
        limit
    }
}

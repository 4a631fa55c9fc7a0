//! Plain LZ77 of [MS-XCA] sections 2.3 and 2.4, which compressed buffers use.
//!
//! Written here because no crate both bounds its output and keeps what a cut-short stream holds.

use crate::base::bytes::{Cursor, Endian, patch, u32_at};

const MAX_DISTANCE: usize = 8192;
const MIN_MATCH: usize = 3;

/// Whether `out` reached `length`. It never passes it.
pub fn decompress(input: &[u8], length: usize, out: &mut Vec<u8>) -> bool {
    out.clear();
    inflate(&mut Cursor::new(input, Endian::Little), length, out).is_some()
}

fn inflate(input: &mut Cursor, length: usize, out: &mut Vec<u8>) -> Option<()> {
    let mut flags = 0_u64;
    let mut flags_left = 0;
    let mut spare_nibble = None;
    while out.len() < length {
        if flags_left == 0 {
            flags = u64::from(input.u32()?) << 32;
            flags_left = 32;
        }
        let literals = (flags.leading_zeros() as usize).min(flags_left).min(length - out.len());
        if literals > 0 {
            out.extend(input.take(literals)?);
            flags <<= literals;
            flags_left -= literals;
            continue;
        }
        flags <<= 1;
        flags_left -= 1;
        let token = usize::from(input.u16()?);
        let mut count = match_length(token & 7, input, &mut spare_nibble)?;
        let from = out.len().checked_sub((token >> 3) + 1).filter(|_| count <= length - out.len())?;
        while count > 0 {
            // A match may overlap its own output.
            let available = count.min(out.len() - from);
            out.extend_from_within(from..from + available);
            count -= available;
        }
    }
    Some(())
}

fn match_length(short: usize, input: &mut Cursor, spare_nibble: &mut Option<u8>) -> Option<usize> {
    if short < 7 {
        return Some(short + MIN_MATCH);
    }
    let nibble = match spare_nibble.take() {
        Some(nibble) => nibble,
        None => input.u8().inspect(|byte| *spare_nibble = Some(byte >> 4))? & 15,
    };
    let length = match nibble {
        15 => match input.u8()? {
            255 => match input.u16()? {
                0 => input.u32()? as usize,
                length => usize::from(length),
            },
            byte => usize::from(byte) + 15 + 7,
        },
        _ => usize::from(nibble) + 7,
    };
    length.checked_add(MIN_MATCH)
}

/// Greedy, with one candidate for each hash of four bytes.
pub fn compress(input: &[u8], out: &mut Vec<u8>) {
    let mut writer = Writer::new(out);
    let mut latest = vec![0_usize; 1 << 13];
    let mut at = 0;
    while at < input.len() {
        let slot = u32_at(input, at).map(|word| (word.wrapping_mul(0x9E37_79B1) >> 19) as usize);
        let candidate = slot.map(|slot| std::mem::replace(&mut latest[slot], at));
        let distance = candidate.map_or(0, |candidate| at - candidate);
        let pairs = input[at..].iter().zip(&input[at - distance..]).take(usize::from(u16::MAX));
        let length = if (1..=MAX_DISTANCE).contains(&distance) {
            pairs.take_while(|(a, b)| a == b).count()
        } else {
            0
        };
        if length >= MIN_MATCH {
            writer.copy(distance, length);
            at += length;
        } else {
            writer.out.push(input[at]);
            writer.flag(false);
            at += 1;
        }
    }
    // A match flag with no match after it ends the stream.
    let padded = (writer.flags + 1) << (32 - writer.flag_count);
    patch(writer.out, writer.flags_at, &((padded - 1) as u32).to_le_bytes());
}

struct Writer<'a> {
    out: &'a mut Vec<u8>,
    flags: u64,
    flag_count: u32,
    flags_at: usize,
    half_used_at: Option<usize>,
}

impl<'a> Writer<'a> {
    fn new(out: &'a mut Vec<u8>) -> Self {
        let flags_at = out.len();
        out.extend([0; 4]);
        Writer { out, flags: 0, flag_count: 0, flags_at, half_used_at: None }
    }

    fn flag(&mut self, is_match: bool) {
        self.flags = self.flags << 1 | u64::from(is_match);
        self.flag_count += 1;
        if self.flag_count == 32 {
            patch(self.out, self.flags_at, &(self.flags as u32).to_le_bytes());
            self.flags = 0;
            self.flag_count = 0;
            self.flags_at = self.out.len();
            self.out.extend([0; 4]);
        }
    }

    fn copy(&mut self, distance: usize, length: usize) {
        let length = length - MIN_MATCH;
        self.out.extend((((distance - 1) << 3 | length.min(7)) as u16).to_le_bytes());
        if let Some(rest) = length.checked_sub(7) {
            let nibble = rest.min(15) as u8;
            match self.half_used_at.take() {
                Some(at) => self.out[at] |= nibble << 4,
                None => {
                    self.half_used_at = Some(self.out.len());
                    self.out.push(nibble);
                }
            }
            match rest.checked_sub(15) {
                Some(rest @ ..255) => self.out.push(rest as u8),
                Some(_) => self.out.extend([255].into_iter().chain((length as u16).to_le_bytes())),
                None => {}
            }
        }
        self.flag(true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second example of [MS-XCA] section 3.1.
    const ABC_100_TIMES: &[u8] = b"\xff\xff\xff\x1f\x61\x62\x63\x17\x00\x0f\xff\x26\x01";

    #[test]
    fn matches_the_specifications_example() {
        let mut plain = Vec::new();
        let mut packed = Vec::new();
        assert!(decompress(ABC_100_TIMES, 300, &mut plain));
        assert_eq!(plain, b"abc".repeat(100));
        compress(&plain, &mut packed);
        assert_eq!(packed, ABC_100_TIMES);
        assert!(!decompress(ABC_100_TIMES, 299, &mut plain));
    }

    #[test]
    fn round_trips() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut plain = Vec::new();
            for _ in 0..random.usize(..60) {
                let longest = 1 << random.u32(..10);
                plain.extend(vec![random.u8(..4); random.usize(..=longest)]);
            }
            let mut packed = Vec::new();
            let mut again = Vec::new();
            compress(&plain, &mut packed);
            assert!(decompress(&packed, plain.len(), &mut again));
            assert_eq!(again, plain);
        }
    }
}

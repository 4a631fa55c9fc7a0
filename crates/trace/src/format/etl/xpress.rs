//! Plain LZ77 of Microsoft's MS-XCA specification, sections 2.3 and 2.4, which compressed buffers use.
//!
//! A 32-bit word of flags says of each of the next 32 tokens whether it is a literal byte or a match: a distance and
//! a length to copy from earlier output. This is written here because no crate both bounds its output and keeps what
//! a truncated stream holds.

use crate::base::bytes::{Cursor, Endian, patch, u32_at};

const MAX_DISTANCE: usize = 8192;
const MIN_MATCH: usize = 3;
const HASH_BITS: u32 = 13;

/// Decompresses at most `length` bytes into `out`, and returns whether there were that many.
pub fn decompress(input: &[u8], length: usize, out: &mut Vec<u8>) -> bool {
    out.clear();
    inflate(&mut Cursor::new(input, Endian::Little), length, out).is_some()
}

fn inflate(input: &mut Cursor, length: usize, out: &mut Vec<u8>) -> Option<()> {
    // The unread flags, with the next in the top bit. A 0 stands for a literal.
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
        // A match has its distance minus 1 in the upper 13 bits, and the start of its length in the lower 3.
        let token = usize::from(input.u16()?);
        let mut count = match_length(token & 7, input, &mut spare_nibble)?;
        let distance = (token >> 3) + 1;
        let from = out.len().checked_sub(distance)?;
        if count > length - out.len() {
            return None;
        }
        while count > 0 {
            // A match may overlap its own output.
            let available = count.min(out.len() - from);
            out.extend_from_within(from..from + available);
            count -= available;
        }
    }
    Some(())
}

/// Reads a match's length. The token has 3 bits of it. Whenever a field is at its maximum a wider one follows: 4 bits,
/// then 8, then 16, and 32 if the 16 are zero. Two matches share one byte for their 4-bit fields.
fn match_length(short_length: usize, input: &mut Cursor, spare_nibble: &mut Option<u8>) -> Option<usize> {
    if short_length < 7 {
        return Some(short_length + MIN_MATCH);
    }
    let nibble = match spare_nibble.take() {
        Some(nibble) => nibble,
        None => {
            let byte = input.u8()?;
            *spare_nibble = Some(byte >> 4);
            byte & 15
        }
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

/// Appends the compressed form of `input` to `out`. It is greedy, and tries one earlier offset for each hash
/// of four bytes.
pub fn compress(input: &[u8], out: &mut Vec<u8>) {
    let mut writer = TokenWriter::new(out);
    let mut latest_offsets = vec![0_usize; 1 << HASH_BITS];
    let mut offset = 0;
    while offset < input.len() {
        // A multiplicative hash of the next four bytes: the top `HASH_BITS` bits of the product.
        let slot =
            u32_at(input, offset).map(|word| (word.wrapping_mul(0x9E37_79B1) >> (32 - HASH_BITS)) as usize);
        // The latest earlier offset with the same hash. This offset takes its place in the table.
        let candidate = slot.map(|slot| std::mem::replace(&mut latest_offsets[slot], offset));
        let distance = candidate.map_or(0, |candidate| offset - candidate);
        let pairs = input[offset..].iter().zip(&input[offset - distance..]).take(usize::from(u16::MAX));
        let length = if (1..=MAX_DISTANCE).contains(&distance) {
            pairs.take_while(|(a, b)| a == b).count()
        } else {
            0
        };
        if length >= MIN_MATCH {
            writer.copy(distance, length);
            offset += length;
        } else {
            writer.out.push(input[offset]);
            let is_match = false;
            writer.flag(is_match);
            offset += 1;
        }
    }
    // The unused flags of the last word are set to 1, since a match flag with no match after it ends the stream.
    let padded = (writer.flags + 1) << (32 - writer.flag_count);
    patch(writer.out, writer.flags_offset, &((padded - 1) as u32).to_le_bytes());
}

struct TokenWriter<'a> {
    out: &'a mut Vec<u8>,
    /// The flags of the current word so far, with the latest in the lowest bit.
    flags: u64,
    flag_count: u32,
    /// Where in `out` the current word of flags goes, once it is full.
    flags_offset: usize,
    /// The byte in `out` whose upper half is free for the next 4-bit length.
    spare_nibble_offset: Option<usize>,
}

impl<'a> TokenWriter<'a> {
    fn new(out: &'a mut Vec<u8>) -> Self {
        let flags_offset = out.len();
        out.extend([0; 4]);
        TokenWriter { out, flags: 0, flag_count: 0, flags_offset, spare_nibble_offset: None }
    }

    fn flag(&mut self, is_match: bool) {
        self.flags = self.flags << 1 | u64::from(is_match);
        self.flag_count += 1;
        if self.flag_count == 32 {
            patch(self.out, self.flags_offset, &(self.flags as u32).to_le_bytes());
            self.flags = 0;
            self.flag_count = 0;
            self.flags_offset = self.out.len();
            self.out.extend([0; 4]);
        }
    }

    /// Writes a match, in the form that [`match_length`] reads.
    fn copy(&mut self, distance: usize, length: usize) {
        let length = length - MIN_MATCH;
        self.out.extend((((distance - 1) << 3 | length.min(7)) as u16).to_le_bytes());
        if let Some(rest) = length.checked_sub(7) {
            let nibble = rest.min(15) as u8;
            match self.spare_nibble_offset.take() {
                Some(offset) => self.out[offset] |= nibble << 4,
                None => {
                    self.spare_nibble_offset = Some(self.out.len());
                    self.out.push(nibble);
                }
            }
            match rest.checked_sub(15) {
                Some(rest @ ..255) => self.out.push(rest as u8),
                Some(_) => {
                    self.out.push(255);
                    self.out.extend((length as u16).to_le_bytes());
                }
                None => {}
            }
        }
        let is_match = true;
        self.flag(is_match);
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

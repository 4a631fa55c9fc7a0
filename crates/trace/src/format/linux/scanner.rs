//! Taking words and numbers off either end of a line.

#[derive(Clone, Copy)]
pub struct Scanner<'a>(pub &'a [u8]);

/// Enough for any 64-bit time in nanoseconds, and too few to overflow.
const MAX_DIGITS: usize = 19;

#[inline]
fn digit(byte: &u8) -> Option<u64> {
    Some(u64::from(*byte).wrapping_sub(b'0'.into())).filter(|&digit| digit < 10)
}

/// simpleperf puts tabs between the columns that perf pads with spaces.
#[inline]
pub fn is_blank(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}

impl<'a> Scanner<'a> {
    #[inline]
    pub fn literal(&mut self, text: &[u8]) -> Option<&mut Self> {
        self.0 = self.0.strip_prefix(text)?;
        Some(self)
    }

    #[inline]
    pub fn take_while(&mut self, is_wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.0) =
            self.0.split_at(self.0.iter().position(|&byte| !is_wanted(byte)).unwrap_or(self.0.len()));
        taken
    }

    #[inline]
    pub fn spaces(&mut self) -> &mut Self {
        self.take_while(is_blank);
        self
    }

    #[inline]
    pub fn unsigned(&mut self) -> Option<u64> {
        let mut value = 0_u64;
        let mut count = 0;
        while let Some(digit) = self.0.get(count).and_then(digit) {
            value = value.wrapping_mul(10).wrapping_add(digit);
            count += 1;
        }
        self.0 = &self.0[count..];
        (1..=MAX_DIGITS).contains(&count).then_some(value)
    }

    #[inline]
    pub fn signed(&mut self) -> Option<i32> {
        let sign = if self.literal(b"-").is_some() { -1 } else { 1 };
        Some((self.unsigned()? as i32).wrapping_mul(sign))
    }

    #[inline]
    pub fn last_literal(&mut self, text: &[u8]) -> Option<&mut Self> {
        self.0 = self.0.strip_suffix(text)?;
        Some(self)
    }

    #[inline]
    pub fn last_while(&mut self, is_wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let taken;
        (self.0, taken) =
            self.0.split_at(self.0.iter().rposition(|&byte| !is_wanted(byte)).map_or(0, |last| last + 1));
        taken
    }

    #[inline]
    pub fn last_spaces(&mut self) -> &mut Self {
        self.last_while(is_blank);
        self
    }

    #[inline]
    pub fn last_unsigned(&mut self) -> Option<u64> {
        let mut value = 0_u64;
        let mut place = 1_u64;
        let mut rest = self.0;
        while let [before @ .., last] = rest
            && let Some(digit) = digit(last)
        {
            value = value.wrapping_add(digit.wrapping_mul(place));
            place = place.wrapping_mul(10);
            rest = before;
        }
        let count = std::mem::replace(&mut self.0, rest).len() - rest.len();
        (1..=MAX_DIGITS).contains(&count).then_some(value)
    }
}

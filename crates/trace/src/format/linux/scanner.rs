//! A small parser that takes words and numbers off either end of a line of text.

/// The bytes that are left to parse. Methods named `last_…` consume from the end, and the others from the start.
#[derive(Clone, Copy)]
pub struct Scanner<'a>(pub &'a [u8]);

/// Enough for any 64-bit time in nanoseconds, and too few to overflow.
const MAX_DIGITS: usize = 19;

#[inline]
fn digit(byte: &u8) -> Option<u64> {
    Some(u64::from(*byte).wrapping_sub(b'0'.into())).filter(|&digit| digit < 10)
}

/// Whether a byte separates columns. simpleperf puts tabs where perf pads with spaces.
#[inline]
pub fn is_blank(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}

impl<'a> Scanner<'a> {
    /// Consumes `text`. `None`, with nothing consumed, if the line does not start with it.
    #[inline]
    pub fn literal(&mut self, text: &[u8]) -> Option<&mut Self> {
        self.0 = self.0.strip_prefix(text)?;
        Some(self)
    }

    #[inline]
    pub fn take_while(&mut self, is_wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let length = self.0.iter().position(|&byte| !is_wanted(byte)).unwrap_or(self.0.len());
        let (taken, rest) = self.0.split_at(length);
        self.0 = rest;
        taken
    }

    #[inline]
    pub fn spaces(&mut self) -> &mut Self {
        self.take_while(is_blank);
        self
    }

    /// Consumes all leading decimal digits. `None` if there are none, or too many.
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
        let start = self.0.iter().rposition(|&byte| !is_wanted(byte)).map_or(0, |last| last + 1);
        let (rest, taken) = self.0.split_at(start);
        self.0 = rest;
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
        let mut power_of_ten = 1_u64;
        let mut rest = self.0;
        while let [before @ .., last] = rest
            && let Some(digit) = digit(last)
        {
            value = value.wrapping_add(digit.wrapping_mul(power_of_ten));
            power_of_ten = power_of_ten.wrapping_mul(10);
            rest = before;
        }
        let count = self.0.len() - rest.len();
        self.0 = rest;
        (1..=MAX_DIGITS).contains(&count).then_some(value)
    }
}

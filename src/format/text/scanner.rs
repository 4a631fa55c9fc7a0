//! Taking words and numbers off either end of a line.

#[derive(Clone, Copy)]
pub struct Scanner<'a>(pub &'a [u8]);

/// Enough for any 64-bit time in nanoseconds, and too few to overflow.
const MAX_DIGITS: usize = 19;

#[inline]
fn value(digits: &[u8]) -> Option<u64> {
    (1..=MAX_DIGITS)
        .contains(&digits.len())
        .then(|| digits.iter().fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0')))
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
        self.take_while(|byte| byte == b' ');
        self
    }

    #[inline]
    pub fn unsigned(&mut self) -> Option<u64> {
        value(self.take_while(|byte| byte.is_ascii_digit()))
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
        self.last_while(|byte| byte == b' ');
        self
    }

    #[inline]
    pub fn last_unsigned(&mut self) -> Option<u64> {
        value(self.last_while(|byte| byte.is_ascii_digit()))
    }
}

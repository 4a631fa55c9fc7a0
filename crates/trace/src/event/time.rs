//! Instants, ranges, and the clock that relates them to time zero and to the wall.

use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

/// An instant, in nanoseconds of the trace's own clock.
///
/// Subtracting two gives nanoseconds, or 0 if the first is the earlier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time(u64);

impl Time {
    #[doc(hidden)]
    pub const MIN: Time = Time(0);
    /// Low enough that sums and signed differences of times cannot overflow.
    #[doc(hidden)]
    pub const MAX: Time = Time((1 << 62) - 1);

    /// The instant at which the trace's clock read `nanos`.
    pub fn from_nanos(nanos: u64) -> Time {
        Time(nanos.min(Time::MAX.0))
    }

    /// What the trace's clock read.
    pub fn nanos(self) -> u64 {
        self.0
    }

    #[doc(hidden)]
    pub fn from_wide(nanos: i128) -> Time {
        Time(nanos.clamp(0, i128::from(Time::MAX.0)) as u64)
    }

    #[doc(hidden)]
    pub fn shifted(self, nanos: i64) -> Time {
        Time::from_nanos(self.0.saturating_add_signed(nanos))
    }
}

impl Add<u64> for Time {
    type Output = Time;
    fn add(self, nanos: u64) -> Time {
        Time::from_nanos(self.0.saturating_add(nanos))
    }
}

impl Sub for Time {
    type Output = u64;
    fn sub(self, earlier: Time) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// A range of time. Events at either end belong to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub from: Time,
    pub to: Time,
}

impl Span {
    pub const ALL: Span = Span { from: Time::MIN, to: Time::MAX };

    /// Empty, at `from`, if `to` is earlier.
    pub fn new(from: Time, to: Time) -> Span {
        Span { from, to: to.max(from) }
    }

    pub fn nanos(self) -> u64 {
        self.to - self.from
    }

    pub fn contains(self, time: Time) -> bool {
        self.from <= time && time <= self.to
    }

    pub fn touches(self, other: Span) -> bool {
        self.from <= other.to && other.from <= self.to
    }

    /// They share more than an edge.
    pub fn overlaps(self, other: Span) -> bool {
        self.from < other.to && other.from < self.to
    }

    pub fn holds(self, inner: Span) -> bool {
        self.from <= inner.from && inner.to <= self.to
    }

    pub fn clamp(self, time: Time) -> Time {
        time.max(self.from).min(self.to)
    }

    pub fn clipped_to(self, bounds: Span) -> Span {
        Span { from: bounds.clamp(self.from), to: bounds.clamp(self.to) }
    }

    /// The shortest span that holds both.
    pub fn joined(self, other: Span) -> Span {
        Span { from: self.from.min(other.from), to: self.to.max(other.to) }
    }

    /// Starts a span at `time`, or lengthens it to there.
    #[inline]
    pub fn extend(span: &mut Option<Span>, time: Time) {
        let span = span.get_or_insert(Span { from: time, to: time });
        span.to = span.to.max(time);
    }

    pub fn middle(self) -> Time {
        self.from + self.nanos() / 2
    }
}

/// What users count from. The timeline and stored marks never use it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock {
    pub zero: Time,
    /// Unix time minus trace time, in nanoseconds.
    pub wall_offset: Option<i64>,
}

impl Clock {
    pub fn since_zero(self, time: Time) -> i64 {
        time.0 as i64 - self.zero.0 as i64
    }
}

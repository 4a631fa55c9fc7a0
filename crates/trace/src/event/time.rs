//! Instants, ranges of time, and the clock that relates them to time zero and to wall-clock time.

use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

/// An instant, in nanoseconds of the trace's own clock.
///
/// Subtracting one instant from another gives nanoseconds, or 0 if the difference would be negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time(u64);

impl Time {
    #[doc(hidden)]
    pub const MIN: Time = Time(0);
    /// Low enough that sums and signed differences of times cannot overflow.
    #[doc(hidden)]
    pub const MAX: Time = Time((1 << 62) - 1);

    /// The instant at which the trace's clock read `nanos`.
    #[inline]
    pub fn from_nanos(nanos: u64) -> Time {
        Time(nanos.min(Time::MAX.0))
    }

    /// What the trace's clock read.
    pub fn nanos(self) -> u64 {
        self.0
    }

    /// Like [`Self::from_nanos`], clamping a number that may be negative or too large.
    #[doc(hidden)]
    pub fn from_wide(nanos: i128) -> Time {
        Time(nanos.clamp(0, i128::from(Time::MAX.0)) as u64)
    }

    #[doc(hidden)]
    #[inline]
    pub fn shifted(self, nanos: i64) -> Time {
        Time::from_nanos(self.0.saturating_add_signed(nanos))
    }
}

impl Add<u64> for Time {
    type Output = Time;
    #[inline]
    fn add(self, nanos: u64) -> Time {
        Time::from_nanos(self.0.saturating_add(nanos))
    }
}

impl Sub for Time {
    type Output = u64;
    #[inline]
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

    /// If `to` is before `from`, the span is empty and lies at `from`.
    #[inline]
    pub fn new(from: Time, to: Time) -> Span {
        Span { from, to: to.max(from) }
    }

    #[inline]
    pub fn nanos(self) -> u64 {
        self.to - self.from
    }

    #[inline]
    pub fn contains(self, time: Time) -> bool {
        self.from <= time && time <= self.to
    }

    /// Whether the spans share any instant, if only an edge.
    #[inline]
    pub fn touches(self, other: Span) -> bool {
        self.from <= other.to && other.from <= self.to
    }

    /// Whether the spans share more than an edge.
    #[inline]
    pub fn overlaps(self, other: Span) -> bool {
        self.from < other.to && other.from < self.to
    }

    /// Whether `inner` lies wholly within this span.
    #[inline]
    pub fn holds(self, inner: Span) -> bool {
        self.from <= inner.from && inner.to <= self.to
    }

    #[inline]
    pub fn clamp(self, time: Time) -> Time {
        time.max(self.from).min(self.to)
    }

    #[inline]
    pub fn clipped_to(self, bounds: Span) -> Span {
        Span { from: bounds.clamp(self.from), to: bounds.clamp(self.to) }
    }

    /// The shortest span that holds both.
    #[inline]
    pub fn joined(self, other: Span) -> Span {
        Span { from: self.from.min(other.from), to: self.to.max(other.to) }
    }

    /// Moves the end of `span` forward to `time`, or starts the span there if it is `None`. Its start never moves back.
    #[inline]
    pub fn extend(span: &mut Option<Span>, time: Time) {
        let span = span.get_or_insert(Span { from: time, to: time });
        span.to = span.to.max(time);
    }

    #[inline]
    pub fn middle(self) -> Time {
        self.from + self.nanos() / 2
    }
}

/// The origins from which times are shown to users. The timeline and stored marks use the trace's raw times instead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock {
    /// The instant that is shown as 0.
    pub zero: Time,
    /// Unix time minus trace time, in nanoseconds.
    pub wall_offset: Option<i64>,
}

impl Clock {
    pub fn since_zero(self, time: Time) -> i64 {
        time.0 as i64 - self.zero.0 as i64
    }
}

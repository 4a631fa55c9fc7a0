//! Marks: comments on a trace, which a user added or the recording itself holds.

use serde::{Deserialize, Serialize};

use super::{Span, Tid, Time};

/// The highest id that a mark can have.
pub const MAX_MARK_ID: u32 = i32::MAX as u32;

/// The most characters (Unicode scalar values) in a mark's text.
pub const MAX_MARK_CHARS: usize = 255;

/// The newest version of the stored format of marks.
pub const MARKS_VERSION: u64 = 2;

/// A comment on an instant or a range of a trace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Mark {
    /// The instant, or the start of the range.
    pub time: Time,
    /// The id of a mark that was added with runlane. A mark that is part of the recording has none.
    pub id: Option<u32>,
    /// The end of the range.
    pub end: Option<Time>,
    /// The comment.
    pub text: String,
    /// The thread that the mark is about, or that wrote its Linux `trace_marker` line.
    pub thread: Option<Tid>,
}

impl Mark {
    /// A mark with no id yet.
    #[doc(hidden)]
    pub fn new(time: Time, end: Option<Time>, thread: Option<Tid>, text: &str) -> Mark {
        Mark { time, id: None, end, text: text.to_owned(), thread }
    }

    #[doc(hidden)]
    pub fn with_id(self, id: Option<u32>) -> Mark {
        Mark { id, ..self }
    }

    /// Whether the recording itself holds it, as opposed to a mark that was added with runlane.
    #[doc(hidden)]
    pub fn is_recorded(&self) -> bool {
        self.id.is_none()
    }

    #[doc(hidden)]
    pub fn with_text(&self, text: &str) -> Mark {
        Mark { text: text.to_owned(), ..*self }
    }

    /// Whether this is a recorded atrace marker that is also a slice: a range, or a line for a named track (`N|`, `G|`
    /// or `H|` and a pid). The viewer shows such a mark only as a slice.
    #[doc(hidden)]
    pub fn is_also_a_slice(&self) -> bool {
        let is_for_a_track = matches!(self.text.as_bytes(), [b'N' | b'G' | b'H', b'|', b'0'..=b'9', ..]);
        self.is_recorded() && (self.end.is_some() || is_for_a_track)
    }

    #[doc(hidden)]
    pub fn span(&self) -> Span {
        Span::new(self.time, self.end.unwrap_or(self.time))
    }
}

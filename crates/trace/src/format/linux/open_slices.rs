//! Finds the slices that are open when a cut's range starts, and each counter's last value before it. The cut
//! includes those events, or other viewers would not draw the slices and counters.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. A *slice* is a named piece of a program's work,
//! with one event for its beginning and one for its end.

use rustc_hash::FxHashMap;

use crate::event::Time;

/// Identifies a set of slices that nest, so that an end closes the latest open one of the set.
#[derive(Clone, PartialEq, Eq, Hash)]
enum NestingKey {
    Thread(i32),
    /// An asynchronous slice, identified by its atrace line without the first letter.
    Async(Box<str>),
    /// A Perfetto track, by uuid.
    Track(u64),
    /// A counter, whose every value replaces the one before.
    Counter(Box<str>),
}

/// Collects the beginnings and ends before the cut, in any order. A `Location` is whatever lets the caller find a
/// beginning again.
pub struct OpenSlices<Location> {
    /// A beginning or a counter's value has a location, and an end has none.
    steps: Vec<(Time, NestingKey, Option<Location>)>,
}

impl<Location> Default for OpenSlices<Location> {
    fn default() -> Self {
        OpenSlices { steps: Vec::new() }
    }
}

impl<Location> OpenSlices<Location> {
    /// Adds a `trace_marker` line, if it is an atrace beginning, end or counter.
    pub fn marker(&mut self, time: Time, thread: i32, line: &str, location: impl FnOnce() -> Location) {
        let line = line.trim_end();
        let (phase, rest) = line.split_once('|').unwrap_or((line, ""));
        // `G|pid|track|name|cookie` is ended by `H|pid|track|cookie`, or with the name too.
        let track_and_cookie = || {
            let parts: Vec<&str> = rest.split('|').collect();
            NestingKey::Async(
                [parts.first(), parts.get(1), parts.last()].map(|part| *part.unwrap_or(&"")).join("|").into(),
            )
        };
        let (key, begins) = match phase {
            "B" | "E" => (NestingKey::Thread(thread), phase == "B"),
            "S" | "F" => (NestingKey::Async(rest.into()), phase == "S"),
            "C" => {
                let pid_and_name = rest.rsplit_once('|').map_or(rest, |(before_value, _)| before_value);
                self.counter(time, pid_and_name, location());
                return;
            }
            "G" | "H" => (track_and_cookie(), phase == "G"),
            _ => return,
        };
        let beginning = if begins { Some(location()) } else { None };
        self.steps.push((time, key, beginning));
    }

    /// Adds a counter's value. `identity` tells the counter from all others.
    pub fn counter(&mut self, time: Time, identity: &str, location: Location) {
        self.steps.push((time, NestingKey::Counter(identity.into()), Some(location)));
    }

    /// Adds a Perfetto track event: a beginning, or an end if `beginning` is `None`.
    pub fn track_event(&mut self, time: Time, track: u64, beginning: Option<Location>) {
        self.steps.push((time, NestingKey::Track(track), beginning));
    }

    /// The locations of the open slices' beginnings and of the counters' last values, in time order.
    pub fn finish(mut self) -> Vec<Location> {
        self.steps.sort_by_key(|&(time, ..)| time);
        let mut open_by_key: FxHashMap<NestingKey, Vec<(usize, Location)>> = FxHashMap::default();
        for (order, (_, key, beginning)) in self.steps.into_iter().enumerate() {
            let is_counter = matches!(key, NestingKey::Counter(_));
            let open = open_by_key.entry(key).or_default();
            if is_counter {
                open.clear();
            }
            match beginning {
                Some(location) => open.push((order, location)),
                None => drop(open.pop()),
            }
        }
        let mut open: Vec<(usize, Location)> = open_by_key.into_values().flatten().collect();
        open.sort_by_key(|&(order, _)| order);
        open.into_iter().map(|(_, location)| location).collect()
    }
}

//! The slices that are open when a cut starts, and each counter's last value. They go into it, or other viewers would not draw them.

use rustc_hash::FxHashMap;

use crate::event::Time;

/// What slices nest within.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Stack {
    Thread(i32),
    /// An atrace line without its first letter.
    Async(Box<str>),
    Track(u64),
    /// Each value takes the place of the last.
    Counter(Box<str>),
}

/// Takes the beginnings and ends before the cut, in any order. `Place` tells where a beginning is in the file.
pub struct OpenSlices<Place> {
    steps: Vec<(Time, Stack, Option<Place>)>,
}

impl<Place> Default for OpenSlices<Place> {
    fn default() -> Self {
        OpenSlices { steps: Vec::new() }
    }
}

impl<Place> OpenSlices<Place> {
    /// A `trace_marker` line.
    pub fn marker(&mut self, time: Time, thread: i32, line: &str, place: impl FnOnce() -> Place) {
        let line = line.trim_end();
        let (phase, rest) = line.split_once('|').unwrap_or((line, ""));
        // `G|pid|track|name|cookie` is ended by `H|pid|track|cookie`, or with the name too.
        let track_and_cookie = || {
            let parts: Vec<&str> = rest.split('|').collect();
            Stack::Async(
                [parts.first(), parts.get(1), parts.last()].map(|part| *part.unwrap_or(&"")).join("|").into(),
            )
        };
        let (stack, begins) = match phase {
            "B" | "E" => (Stack::Thread(thread), phase == "B"),
            "S" | "F" => (Stack::Async(rest.into()), phase == "S"),
            "C" => {
                return self.counter(time, rest.rsplit_once('|').map_or(rest, |(whose, _)| whose), place());
            }
            "G" | "H" => (track_and_cookie(), phase == "G"),
            _ => return,
        };
        self.steps.push((time, stack, begins.then(place)));
    }

    /// `identity` tells it from other counters.
    pub fn counter(&mut self, time: Time, identity: &str, place: Place) {
        self.steps.push((time, Stack::Counter(identity.into()), Some(place)));
    }

    /// One of Perfetto's track events: a beginning, or else an end.
    pub fn track_event(&mut self, time: Time, track: u64, beginning: Option<Place>) {
        self.steps.push((time, Stack::Track(track), beginning));
    }

    /// In the order in which they began.
    pub fn finish(mut self) -> Vec<Place> {
        self.steps.sort_by_key(|&(time, ..)| time);
        let mut stacks: FxHashMap<Stack, Vec<(usize, Place)>> = FxHashMap::default();
        for (order, (_, stack, beginning)) in self.steps.into_iter().enumerate() {
            let is_counter = matches!(stack, Stack::Counter(_));
            let open = stacks.entry(stack).or_default();
            if is_counter {
                open.clear();
            }
            match beginning {
                Some(place) => open.push((order, place)),
                None => drop(open.pop()),
            }
        }
        let mut open: Vec<(usize, Place)> = stacks.into_values().flatten().collect();
        open.sort_by_key(|&(order, _)| order);
        open.into_iter().map(|(_, place)| place).collect()
    }
}

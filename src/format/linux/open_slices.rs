//! The slices that are open when a cut starts. Their beginnings go into it, or other viewers would not draw them.

use rustc_hash::FxHashMap;

use crate::event::Time;

/// What slices nest within.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Stack {
    Thread(i32),
    /// An atrace line without its first letter.
    Async(Box<str>),
    Track(u64),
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
            "G" | "H" => (track_and_cookie(), phase == "G"),
            _ => return,
        };
        self.steps.push((time, stack, begins.then(place)));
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
            let open = stacks.entry(stack).or_default();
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

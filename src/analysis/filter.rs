//! Choosing threads by what the user types.

use crate::event::ThreadIndex;
use crate::timeline::Timeline;

/// Terms between commas, of which any may match: a tid, a pid, or part of a thread's or process's name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    terms: Vec<(String, Option<u32>)>,
}

impl Filter {
    pub fn new(text: &str) -> Filter {
        let terms = text.split(',').map(str::trim).filter(|term| !term.is_empty());
        Filter { terms: terms.map(|term| (term.to_lowercase(), term.parse().ok())).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    pub fn matches(&self, timeline: &Timeline, index: ThreadIndex) -> bool {
        let (thread, process) = (timeline.thread(index), timeline.process_of(index));
        let names = [thread.name.as_deref(), process.and_then(|process| process.name.as_deref())];
        let ids = [
            Some(thread.tid.0),
            thread.former_tid.map(|(tid, _)| tid.0),
            process.map(|process| process.pid.0),
        ];
        let matches = |(term, number): &(String, Option<u32>)| {
            number.is_some() && ids.contains(number)
                || names.iter().flatten().any(|name| name.to_lowercase().contains(term))
        };
        self.is_empty() || self.terms.iter().any(matches)
    }

    pub fn threads<'a>(&'a self, timeline: &'a Timeline) -> impl Iterator<Item = ThreadIndex> + 'a {
        timeline.thread_indices().filter(|&thread| self.matches(timeline, thread))
    }
}

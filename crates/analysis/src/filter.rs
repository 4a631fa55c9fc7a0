//! Choosing threads by what the user types.

use runlane_model::timeline::Timeline;
use runlane_trace::event::ThreadIndex;

/// A list of terms separated by commas. Each is a tid, a pid, or part of a thread's or process's name, in any case. A
/// thread must match one of the plain terms, if there are any, and no term that starts with `!`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    included: Vec<Term>,
    excluded: Vec<Term>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Term {
    lowercase: String,
    /// The term as an id, if it is a number.
    number: Option<u32>,
}

impl Filter {
    pub fn new(text: &str) -> Filter {
        let mut filter = Filter::default();
        for term in text.split(',').map(str::trim) {
            let (terms, term) = match term.strip_prefix('!') {
                Some(rest) => (&mut filter.excluded, rest.trim()),
                None => (&mut filter.included, term),
            };
            if !term.is_empty() {
                terms.push(Term { lowercase: term.to_lowercase(), number: term.parse().ok() });
            }
        }
        filter
    }

    pub fn is_empty(&self) -> bool {
        self.included.is_empty() && self.excluded.is_empty()
    }

    pub fn matches(&self, timeline: &Timeline, index: ThreadIndex) -> bool {
        if self.is_empty() {
            return true;
        }
        let thread = timeline.thread(index);
        let process = timeline.process_of(index);
        let names = [thread.name.as_deref(), process.and_then(|process| process.name.as_deref())];
        let ids = [
            Some(thread.tid.0),
            thread.former_tid.map(|(tid, _)| tid.0),
            process.map(|process| process.pid.0),
        ];
        self.matches_any(&ids, &names)
    }

    /// Whether something with these ids and names passes the filter.
    pub fn matches_any(&self, ids: &[Option<u32>], names: &[Option<&str>]) -> bool {
        let matches = |term: &Term| {
            let matches_an_id = term.number.is_some_and(|number| ids.contains(&Some(number)));
            matches_an_id || names.iter().flatten().any(|name| name.to_lowercase().contains(&term.lowercase))
        };
        (self.included.is_empty() || self.included.iter().any(matches)) && !self.excluded.iter().any(matches)
    }

    /// The threads that pass the filter.
    pub fn threads<'a>(&'a self, timeline: &'a Timeline) -> impl Iterator<Item = ThreadIndex> + 'a {
        timeline.thread_indices().filter(|&thread| self.matches(timeline, thread))
    }
}

//! A list of marks in time order, which may be only those of one thread.

use runlane_trace::event::{Mark, Time};

#[derive(Clone, Copy)]
pub struct VisibleMarks<'a> {
    all: &'a [Mark],
    chosen: Option<&'a [usize]>,
}

impl<'a> VisibleMarks<'a> {
    pub fn all(marks: &'a [Mark]) -> VisibleMarks<'a> {
        VisibleMarks { all: marks, chosen: None }
    }

    pub fn chosen(marks: &'a [Mark], places: &'a [usize]) -> VisibleMarks<'a> {
        VisibleMarks { all: marks, chosen: Some(places) }
    }

    pub fn len(&self) -> usize {
        self.chosen.map_or(self.all.len(), <[usize]>::len)
    }

    pub fn get(&self, at: usize) -> &'a Mark {
        &self.all[self.chosen.map_or(at, |chosen| chosen[at])]
    }

    /// How many start before `time`.
    pub fn count_before(&self, time: Time) -> usize {
        match self.chosen {
            Some(chosen) => chosen.partition_point(|&at| self.all[at].time < time),
            None => self.all.partition_point(|mark| mark.time < time),
        }
    }

    /// Those that start before `time` and reach it. Ranges nest, so they are not far back.
    pub fn reaching(self, time: Time) -> impl Iterator<Item = &'a Mark> {
        const LOOK_BACK: usize = 2000;
        let end = self.count_before(time);
        (end.saturating_sub(LOOK_BACK)..end)
            .map(move |at| self.get(at))
            .filter(move |mark| mark.span().to >= time)
    }
}

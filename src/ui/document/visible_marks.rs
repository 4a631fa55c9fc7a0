//! The marks that one row of the screen shows, in time order: a whole list, or only one thread's part of it.

use runlane_trace::event::{Mark, Time};

#[derive(Clone, Copy)]
pub struct VisibleMarks<'a> {
    all: &'a [Mark],
    /// Indices into `all`, or `None` to show every mark.
    chosen: Option<&'a [usize]>,
}

impl<'a> VisibleMarks<'a> {
    pub fn all(marks: &'a [Mark]) -> VisibleMarks<'a> {
        VisibleMarks { all: marks, chosen: None }
    }

    pub fn chosen(marks: &'a [Mark], indices: &'a [usize]) -> VisibleMarks<'a> {
        VisibleMarks { all: marks, chosen: Some(indices) }
    }

    pub fn len(&self) -> usize {
        self.chosen.map_or(self.all.len(), <[usize]>::len)
    }

    pub fn get(&self, index: usize) -> &'a Mark {
        &self.all[self.chosen.map_or(index, |chosen| chosen[index])]
    }

    /// How many marks start before `time`.
    pub fn count_before(&self, time: Time) -> usize {
        match self.chosen {
            Some(chosen) => chosen.partition_point(|&index| self.all[index].time < time),
            None => self.all.partition_point(|mark| mark.time < time),
        }
    }

    /// The marks that start before `time` and last until it. Marks are not sorted by their ends, so they must be tried
    /// one by one. To bound the work, only the last `LOOK_BACK` that start before `time` are.
    pub fn reaching(self, time: Time) -> impl Iterator<Item = &'a Mark> {
        const LOOK_BACK: usize = 2000;
        let end = self.count_before(time);
        (end.saturating_sub(LOOK_BACK)..end)
            .map(move |index| self.get(index))
            .filter(move |mark| mark.span().to >= time)
    }
}

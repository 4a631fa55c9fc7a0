//! Families of the program's own slices: those of one process whose names differ only in their numbers.

use runlane_model::activity::{NameId, SliceRow};
use runlane_trace::event::{Span, ThreadIndex};
use rustc_hash::{FxHashMap, FxHashSet};

use super::family::Family;
use super::{Baseline, Member, Subject, SubjectKind};
use crate::LoadedTrace;
use crate::pools::without_numbers;

/// The slices of one family so far.
struct Gathered {
    /// The name of the first.
    name: NameId,
    ended: Family,
    /// Each of these is a member as far as it has come.
    open: Vec<Member>,
}

impl Gathered {
    fn into_subject(self, piling_up: &FxHashSet<NameId>) -> Subject {
        let mut family = self.ended;
        // Where slices only ever begin, it is their ends that the trace lacks, and their lengths mean nothing.
        if family.count() > 0 || !piling_up.contains(&self.name) {
            self.open.into_iter().for_each(|member| family.add(member));
        }
        let subject = if family.is_comparable() {
            family.into_subject(SubjectKind::Slices)
        } else {
            Subject::new(SubjectKind::Slices, family.into_members(), Baseline::Work)
        };
        Subject { slice_name: Some(self.name), ..subject }
    }
}

pub fn subjects(loaded: &LoadedTrace, threads: &[ThreadIndex], span: Span) -> Vec<Subject> {
    let activity = loaded.activity;
    let mut families: Vec<Gathered> = Vec::new();
    // The names of which one slice began within another, and did not end.
    let mut piling_up: FxHashSet<NameId> = FxHashSet::default();
    let mut by_pattern: FxHashMap<(Option<u32>, String), usize> = FxHashMap::default();
    for &thread in threads.iter().take_while(|_| !loaded.monitor.is_stopped()) {
        let process = loaded.timeline.thread(thread).process;
        let mut by_name: FxHashMap<NameId, usize> = FxHashMap::default();
        let rows = activity.tracks_of(thread).flat_map(|track| &activity.tracks[track as usize].rows);
        // For each family, the earlier rows of this thread that have slices of it.
        let mut outer_rows: FxHashMap<usize, Vec<&SliceRow>> = FxHashMap::default();
        for row in rows {
            let mut in_this_row: Vec<usize> = Vec::new();
            for (own, label) in row.spans.iter(row.spans.touching(span)) {
                let own = if label.is_ended { own } else { Span::new(own.from, own.to.min(span.to)) };
                if !label.kind.is_named_by_program() || !span.holds(own) {
                    continue;
                }
                let index = *by_name.entry(label.name).or_insert_with(|| {
                    let pattern = without_numbers(activity.names.get(label.name));
                    *by_pattern.entry((process, pattern)).or_insert_with(|| {
                        families.push(Gathered {
                            name: label.name,
                            ended: Family::default(),
                            open: Vec::new(),
                        });
                        families.len() - 1
                    })
                });
                // A slice that overlaps an outer one of its family, as in a recursion, would count that time twice.
                let overlaps_in = |outer: &&SliceRow| {
                    let mut touching = outer.spans.iter(outer.spans.touching(own));
                    touching
                        .any(|(other, label)| other.overlaps(own) && by_name.get(&label.name) == Some(&index))
                };
                if outer_rows.get(&index).is_some_and(|outer| outer.iter().any(overlaps_in)) {
                    if !label.is_ended {
                        piling_up.insert(families[index].name);
                    }
                    continue;
                }
                if label.is_ended {
                    families[index].ended.add(Member::new(thread, own));
                } else if loaded.timeline.shows_scheduling() {
                    // Only the thread's states can tell a slice that is stuck from one whose end was lost.
                    families[index].open.push(Member::new(thread, own));
                }
                if in_this_row.last() != Some(&index) {
                    in_this_row.push(index);
                }
            }
            in_this_row.sort_unstable();
            in_this_row.dedup();
            for index in in_this_row {
                outer_rows.entry(index).or_default().push(row);
            }
        }
    }
    families.into_iter().map(|family| family.into_subject(&piling_up)).collect()
}

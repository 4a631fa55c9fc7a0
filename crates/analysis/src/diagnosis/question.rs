//! What the user asks to have explained.

use runlane_model::activity::SliceId;
use runlane_trace::event::{Span, ThreadIndex, Time};
use rustc_hash::FxHashMap;

use crate::LoadedTrace;
use crate::activity::{Scope, slices};
use crate::filter::Filter;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Topic {
    /// Whatever was slow among the threads that match.
    Matching(Filter),
    /// The lifetimes of one tid, in order.
    Threads(Vec<ThreadIndex>),
    Slices(Vec<SliceId>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Question {
    pub topic: Topic,
    /// `None` unless the user named a range.
    pub span: Option<Span>,
    /// If set, only the findings that were under way at this time are wanted.
    pub at: Option<Time>,
}

impl Question {
    pub fn new(topic: Topic, span: Option<Span>) -> Question {
        Question { topic, span, at: None }
    }

    /// Whether nothing narrows the question: no thread, filter, slice, range or instant.
    pub fn is_about_everything(&self) -> bool {
        let has_all_threads = matches!(&self.topic, Topic::Matching(filter) if filter.is_empty());
        has_all_threads && self.span.is_none() && self.at.is_none()
    }

    /// The question for a mark or a selection: the slice that has just that span, or else the thread in that span, or
    /// else all the threads that match `filter`.
    pub fn about_span(
        loaded: &LoadedTrace,
        thread: Option<ThreadIndex>,
        filter: Filter,
        span: Span,
    ) -> Question {
        let activity = loaded.activity;
        let tracks = (0..).zip(&activity.tracks).filter(|(_, track)| track.holder.thread == thread);
        let rows =
            tracks.flat_map(|(index, track)| (0..track.rows.len() as u32).map(move |row| (index, row)));
        let mut at_start =
            rows.flat_map(|(track, row)| activity.slices_in(track, row, Span::new(span.from, span.from)));
        match (at_start.find(|&(_, own, _)| own == span), thread) {
            (Some((id, ..)), _) => Question::new(Topic::Slices(vec![id]), None),
            (None, Some(thread)) => Question::new(Topic::Threads(vec![thread]), Some(span)),
            (None, None) => Question::new(Topic::Matching(filter), Some(span)),
        }
    }

    /// The outermost slice that a thread is in at `time`, or else its work item, or else its wait for work.
    pub fn about_the_work_at(loaded: &LoadedTrace, thread: ThreadIndex, time: Time) -> Question {
        if let Some(slice) = loaded.activity.stack_at(thread, time).first() {
            return Question::new(Topic::Slices(vec![slice.id]), None);
        }
        let mut span = loaded.timeline.history(thread).interval_at(time).map(|interval| interval.span);
        let near = loaded.near(Span::new(time, time));
        near.for_each_work_item(thread, near.scope.clipped_to(loaded.timeline.span), &mut |item| {
            if item.span.from <= time && time < item.span.to {
                span = Some(item.span);
            }
        });
        Question::new(Topic::Threads(vec![thread]), Some(span.unwrap_or(Span::new(time, time))))
    }
}

/// The slices with exactly the name `text`, or else those whose names contain it. One that lies within another of them
/// is left out.
pub fn slices_named(loaded: &LoadedTrace, scope: &Scope, text: &str) -> Vec<SliceId> {
    let LoadedTrace { activity, timeline, ref monitor, .. } = *loaded;
    let mut found = slices::by_time(activity, timeline, scope, &activity.names.having(text), monitor);
    if found.iter().any(|&id| activity.slice(id).name == text) {
        found.retain(|&id| activity.slice(id).name == text);
    }
    // For each track, the span and the depth of the last slice that was kept.
    let mut last_kept: FxHashMap<u32, (Span, u16)> = FxHashMap::default();
    found.retain(|&id| {
        let slice = activity.slice(id);
        let is_within = last_kept
            .get(&id.track)
            .is_some_and(|&(outer, depth)| outer.holds(slice.span) && slice.label.depth > depth);
        if !is_within {
            last_kept.insert(id.track, (slice.span, slice.label.depth));
        }
        !is_within
    });
    found
}

//! The pauses in which a runtime had stopped a process's threads for its garbage collector.

use std::collections::BTreeMap;

use runlane_trace::event::slice_names::GC_PAUSE;
use runlane_trace::event::{SliceKind, Span, ThreadIndex};

use super::family::Family;
use super::{Baseline, Following, Member, Occasion, Subject, SubjectKind};
use crate::LoadedTrace;
use crate::policy::POLICY;

pub fn subjects(loaded: &LoadedTrace, threads: &[ThreadIndex], span: Span) -> Vec<Subject> {
    let mut by_process: BTreeMap<Option<u32>, Vec<Member>> = BTreeMap::new();
    for &thread in threads {
        for pause in loaded.activity.slices_beside(thread, SliceKind::Pause) {
            if pause.name == GC_PAUSE && pause.label.is_ended && span.holds(pause.span) {
                let member = Member { thread, span: pause.span, following: Following::Pause };
                by_process.entry(pause.track.holder.process).or_default().push(member);
            }
        }
    }
    let subject = |mut pauses: Vec<Member>| {
        pauses.sort_by_key(|pause| pause.span.from);
        let mut family = Family::default();
        let mut counted_until = span.from;
        // A thread that asks for a pause during another thread's waits for that one to end.
        for pause in pauses {
            let own = Span::new(pause.span.from.max(counted_until), pause.span.to);
            counted_until = own.to;
            family.add(Member { span: own, ..pause });
        }
        let members = family.into_members();
        let longest = members.longest_nanos();
        // Every such program pauses now and then.
        let matters = longest >= POLICY.min_cost || members.nanos >= span.nanos() / POLICY.minor_divisor;
        let occasion = Occasion::Pauses { count: members.count, longest };
        matters.then(|| Subject {
            occasion: Some(occasion),
            ..Subject::new(SubjectKind::Pauses, members, Baseline::Zero)
        })
    };
    by_process.into_values().filter_map(subject).collect()
}

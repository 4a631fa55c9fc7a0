//! What some cases lose to that others do not, for a comparison of two traces.

use runlane_trace::event::{Span, ThreadIndex};

use super::findings::MAX_STRETCHES;
use super::occurrences::heaviest;
use super::{Breakdown, Cause, Finding, LoadedTrace, Step};

type Case = (ThreadIndex, Span);

impl LoadedTrace<'_> {
    /// The start of a long case stands for all of it.
    fn bounded_path(&self, (thread, span): Case) -> Vec<Step> {
        let beyond = self.timeline.history(thread).clipped_intervals_in(span).nth(MAX_STRETCHES);
        self.path(thread, Span::new(span.from, beyond.map_or(span.to, |beyond| beyond.span.from)))
    }

    pub fn mean_breakdown(&self, cases: &[Case]) -> Breakdown {
        Breakdown::mean_of(&cases.iter().map(|&case| self.bounded_path(case)).collect::<Vec<_>>())
    }

    /// The cause that takes most beyond `usual`, among the steps that are counted for each case's thread.
    pub fn contrast(
        &self,
        cases: &[Case],
        usual: &Breakdown,
        is_counted: &dyn Fn(ThreadIndex, &Step) -> bool,
    ) -> Option<Finding> {
        let counted = |&case: &Case| {
            self.bounded_path(case).into_iter().filter(|step| is_counted(case.0, step)).collect()
        };
        let paths: Vec<Vec<Step>> = cases.iter().map(counted).collect();
        let excess = Breakdown::mean_of(&paths)
            .0
            .into_iter()
            .map(|(cause, nanos)| (cause, nanos.saturating_sub(usual.of(cause))));
        let (cause, _) = heaviest(excess).filter(|&(cause, nanos)| cause != Cause::Unknown && nanos > 0)?;
        let each = cases
            .iter()
            .zip(&paths)
            .map(|(&(thread, span), steps)| self.occurrence(thread, span, cause, steps));
        let mut finding = Finding::of(each.filter(|one| one.cost > 0).collect())?;
        finding.steps = self.bounded_path((finding.thread, finding.worst.span));
        // Running is looked for in these, on that thread.
        finding.spans = cases.iter().filter(|case| case.0 == finding.thread).map(|case| case.1).collect();
        finding.scenes = self.scenes(&finding, &finding.steps);
        Some(finding)
    }
}

impl Breakdown {
    fn mean_of(paths: &[Vec<Step>]) -> Breakdown {
        let mut sum = Breakdown::default();
        paths.iter().flatten().for_each(|step| sum.add(step.verdict.cause, step.span.nanos()));
        sum.0.values_mut().for_each(|nanos| *nanos /= paths.len() as u64);
        sum
    }
}

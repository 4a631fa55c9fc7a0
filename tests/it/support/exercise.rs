//! Does all that the product can do with a file of any content. The mutation tests and the fuzzers share it.

use std::path::Path;

use runlane::Trace;
use runlane::analysis::{chain, delays, filter::Filter, ranking};
use runlane::base::monitor::Monitor;
use runlane::event::Span;
use runlane::export::{Export, ExportFormat, Target};
use runlane::report::rows::{ChainRow, DelayRow};
use runlane::report::{explain, info};
use runlane::timeline::Stretch;

use super::answers::{answers, first_difference};

/// Errors are fine. It panics if the product does, if a save changes what the trace says, or if a cut of a
/// trace with no problems answers otherwise than its range.
pub fn exercise(bytes: &[u8], folder: &Path) {
    let (path, cut, monitor) = (folder.join("trace"), folder.join("cut"), Monitor::default());
    std::fs::write(&path, bytes).unwrap();
    let Ok(trace) = Trace::open(&path) else { return };
    let Ok(timeline) = runlane::load::load(&trace, &monitor) else { return };
    let (whole, filter) = (timeline.span, Filter::default());
    let span = Span::new(whole.from + whole.nanos() / 3, whole.middle());
    info::json(&trace, &timeline);
    timeline.load(timeline.reach, 50);
    for row in ranking::by_thread(&timeline, span, &filter, ranking::Measure::Ready, &monitor).iter().take(8)
    {
        let lane = timeline.lane(row.thread);
        assert_eq!(row.totals.life(), lane.life().clipped_to(span).nanos());
        lane.shares(&[whole.from, span.from, span.to, whole.to]);
        lane.segment_at(span.from).map(|segment| explain::stretch(&timeline, row.thread, segment));
        chain::after_longest_wait(&timeline, row.thread, whole)
            .map(|woken| ChainRow::all(&timeline, &chain::follow(&timeline, woken)));
        chain::next_woken(&timeline, row.thread, span.from, &monitor);
    }
    for delay in delays::longest(
        &timeline,
        &delays::Search { stretch: Stretch::Ready, span, filter: &filter, count: 2 },
        &monitor,
    ) {
        DelayRow::new(&timeline, &delay);
    }

    let format = if bytes.len().is_multiple_of(4) { ExportFormat::Perfetto } else { ExportFormat::Native };
    let export = Export {
        trace: &trace,
        timeline: &timeline,
        marks: &trace.marks(),
        span,
        filter: &filter,
        monitor: &monitor,
    };
    if export.write(&Target::new(&cut, Some(format), true).unwrap()).is_ok() {
        let cut = Trace::open(&cut).expect("a cut opens");
        let part = runlane::load::load(&cut, &monitor).expect("a cut loads");
        let difference = first_difference(&answers(&trace, &timeline, span), &answers(&cut, &part, span));
        // Damage can put events where no cut finds them again.
        let is_sound = timeline.problems.list().is_empty();
        assert!(difference.is_none() || !is_sound, "the cut differs: {}", difference.unwrap_or_default());
    }
    if let Ok(mark) = trace.comment_mark_at(span.from, None, "a mark") {
        let marked = Trace::open(&path).expect("a marked trace opens");
        assert!(marked.marks().contains(&mark), "the mark was saved but is not there");
        let again = runlane::load::load(&marked, &monitor).expect("a marked trace loads");
        assert_eq!(again.switches, timeline.switches, "marking changed the switches");
    }
}

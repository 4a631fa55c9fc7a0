//! `runlane slices`, `counters`, `interrupts`, `disk` and `events`.

use std::io::Write;
use std::ops::ControlFlow;

use anyhow::{Result, bail};
use runlane_analysis::activity::interrupts::By;
use runlane_analysis::activity::{Scope, counters, disk, interrupts, slices};
use runlane_model::activity::Activity;
use runlane_model::load::activity::load_activity;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Kinds, Span, Tid, Time};
use runlane_trace::stream::EventQuery;

use super::args::{EventsArgs, InterruptsArgs, ListArgs, NamedArgs, TimeOrName};
use super::progress::with_progress;
use super::reports::{self, print};
use super::session::{self, Input, Usage, about, tell};
use crate::report::activity;
use crate::report::rows::{CounterRow, DiskRow, EventRow, InterruptRow, SliceNameRow, SliceRow, TheftRow};
use crate::report::table::{Row, RowWriter};

/// Also prints its problems.
pub fn read(Input { trace, timeline, .. }: &Input, kinds: Kinds) -> Result<Activity> {
    let monitor = Monitor::default();
    let activity = with_progress(&monitor, || load_activity(trace, timeline, kinds, &monitor))?;
    session::warn_of(trace, activity.problems.list().iter());
    Ok(activity)
}

fn prepare(args: &ListArgs, tid: Option<u32>, kinds: Kinds) -> Result<(Input, Activity, Scope)> {
    session::check_order(args.range.from, args.range.to)?;
    let input = Input::with_warnings(&args.report.trace)?;
    let activity = read(&input, kinds)?;
    // These can lie before the scheduler's first event, and after its last.
    let known = activity.extent.map_or(input.timeline.reach, |extent| extent.joined(input.timeline.reach));
    let span = match (args.range.is_given(), input.trace.cut()) {
        (_, Some(plan)) => input.within(&args.range, plan.reach())?,
        (true, None) if kinds != Kinds::NONE => input.within(&args.range, known)?,
        (_, None) => input.within(&args.range, Span::ALL)?,
    };
    let scope = Scope { span, filter: reports::filter(args.filter.as_deref(), &input), tid: tid.map(Tid) };
    Ok((input, activity, scope))
}

fn note_if_missing(is_missing: bool, kinds: Kinds, input: &Input) {
    if is_missing {
        tell(&format!("note: {}", activity::missing(kinds, input.timeline.is_windows())));
    }
}

pub fn slices(args: &NamedArgs, out: &mut dyn Write) -> Result<()> {
    let (input, activity, scope) = prepare(&args.list, args.tid, Kinds::SLICES)?;
    let activity = &activity;
    let timeline = &input.timeline;
    let monitor = &Monitor::default();
    if let Some(tid) = scope.tid
        && timeline.lifetimes(tid).next().is_none()
        && activity.tracks.iter().all(|track| track.holder.tid != Some(tid))
    {
        return Err(session::no_such_thread(&input.trace, tid));
    }
    note_if_missing(activity.tracks.is_empty(), Kinds::SLICES, &input);
    activity::leftovers(activity).inspect(|note| tell(&format!("note: {note}")));
    let wanted = activity.names.having(args.name.as_deref().unwrap_or_default());
    if args.by == TimeOrName::Name {
        let tallies = slices::by_name(activity, timeline, &scope, monitor);
        return print(
            &args.list,
            tallies
                .iter()
                .filter(|tally| wanted[tally.name.at()])
                .map(|tally| SliceNameRow { activity, tally }),
            out,
        );
    }
    let found = slices::by_time(activity, timeline, &scope, &wanted, monitor);
    print(&args.list, found.iter().map(|&id| SliceRow::new(activity, timeline, id)), out)
}

pub fn counters(args: &ListArgs, out: &mut dyn Write) -> Result<()> {
    let (input, activity, scope) = prepare(args, None, Kinds::COUNTERS)?;
    note_if_missing(activity.counters.is_empty(), Kinds::COUNTERS, &input);
    let tallies = counters::tallies(&activity, &input.timeline, &scope, &Monitor::default());
    print(
        args,
        tallies.iter().map(|tally| CounterRow { activity: &activity, timeline: &input.timeline, tally }),
        out,
    )
}

pub fn interrupts(args: &InterruptsArgs, out: &mut dyn Write) -> Result<()> {
    let by = By::from(args.by);
    if args.list.filter.is_some() && by != By::Thread {
        bail!(Usage("an interrupt is of no thread, so --filter needs --by thread".to_owned()));
    }
    let (input, activity, scope) = prepare(&args.list, None, Kinds::INTERRUPTS)?;
    let activity = &activity;
    let timeline = &input.timeline;
    note_if_missing(activity.interrupts.is_empty(), Kinds::INTERRUPTS, &input);
    let tallies = |by_source: bool| interrupts::tallies(activity, scope.span, by_source, &Monitor::default());
    match by {
        By::Cpu => print(
            &args.list,
            tallies(false).iter().map(|tally| InterruptRow::<false> { activity, tally }),
            out,
        ),
        By::Source => {
            print(&args.list, tallies(true).iter().map(|tally| InterruptRow::<true> { activity, tally }), out)
        }
        By::Thread => print(
            &args.list,
            interrupts::thefts(activity, timeline, &scope)
                .iter()
                .map(|&theft| TheftRow::new(timeline, theft)),
            out,
        ),
    }
}

pub fn disk(args: &ListArgs, out: &mut dyn Write) -> Result<()> {
    let (input, activity, scope) = prepare(args, None, Kinds::DISK)?;
    note_if_missing(activity.disks.requests.is_empty(), Kinds::DISK, &input);
    let found = disk::by_time(&activity, &input.timeline, &scope);
    print(args, found.iter().map(|&place| DiskRow::new(&activity, &input.timeline, place)), out)
}

pub fn events(EventsArgs { text, named }: &EventsArgs, out: &mut dyn Write) -> Result<()> {
    let (Input { trace, timeline, .. }, activity, scope) = prepare(&named.list, named.tid, Kinds::NONE)?;
    let audience = scope.audience(&timeline);
    let monitor = Monitor::default();
    let [name, text] = [&named.name, text].map(|text| text.as_deref().unwrap_or_default().to_lowercase());
    let is_of = |tid: Option<Tid>, time: Time| audience.has_tid(&activity, tid, time);
    let query = EventQuery { span: scope.span, name: &name, text: &text, is_of: &is_of };
    let failure = |kind: runlane_trace::base::error::ErrorKind| about(&trace)(kind.to_string());
    if named.by == TimeOrName::Name {
        let kinds = with_progress(&monitor, || trace.event_counts(&query, &monitor)).map_err(failure)?;
        return print(&named.list, kinds.iter(), out);
    }
    let mut writer = RowWriter::start(named.list.report.format, &EventRow::columns(), out)?;
    let mut left = named.list.top.unwrap_or(usize::MAX);
    let mut written = Ok(());
    let mut write = |event: &runlane_trace::stream::RawEvent| {
        if left > 0 {
            left -= 1;
            written = writer.write(&EventRow::columns(), &EventRow { clock: timeline.clock, event });
        }
        if left > 0 && written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    trace.visit_events(&query, &monitor, &mut write).map_err(failure)?;
    Ok(written.and_then(|()| writer.finish())?)
}

//! Writes a range of a trace to a new file: as a table of thread states, or as a *cut*.
//!
//! A cut is a smaller trace that gives the same answers for its range as the *source* trace does. Besides the
//! range's events it therefore stores a *plan* (what those events alone cannot say), stacks and *activity*
//! (slices, counters, interrupts and disk requests).
//!
//! A timeline's `span` is the time that its scheduler events cover. Its `reach` is that span widened to take in marks
//! and other events. A *block* is a piece of runlane's own data, stored in the trace file.

mod activity;
mod convert;
mod file_name;
mod intervals;
mod plan;
mod stacks;
mod store_names;
mod surroundings;
mod target;

use std::io;

use rustc_hash::FxHashSet;

use activity::CutActivity;
pub use stacks::CutSymbols;
pub use store_names::store_names;
pub use target::ExportTarget;

use runlane_analysis::filter::Filter;
use runlane_model::timeline::Timeline;
use runlane_trace::base::error::{Error, ErrorKind, Fallible};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Mark, Pid, Span, Time};
use runlane_trace::format::perfetto;
use runlane_trace::format::reader::{Chunk, Cut, Opened, Output};
use runlane_trace::stacks::UserChains;
use runlane_trace::stored::{activity_codec, block, stacks_codec};
use runlane_trace::stream::Trace;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ExportFormat {
    /// The source's own format, with all its events in the range
    Native,
    /// Scheduler events, CPU samples and tracks, for the Perfetto UI
    Perfetto,
    /// A row for each interval of each thread
    Csv,
    /// An object for each interval of each thread
    Json,
}

/// What to export.
pub struct Export<'a> {
    pub trace: &'a Trace,
    pub timeline: &'a Timeline,
    /// The marks that users added. A cut keeps those that touch `span`.
    pub marks: &'a [Mark],
    pub span: Span,
    /// The threads to write. Only CSV and JSON can be filtered.
    pub filter: &'a Filter,
    pub symbols: CutSymbols<'a>,
    pub monitor: &'a Monitor,
}

impl Export<'_> {
    /// Writes the export, and returns notes on missing symbols. A file appears whole or not at all, and never
    /// replaces the source.
    pub fn write(&self, target: &ExportTarget) -> Result<Vec<String>, Error> {
        let other_trace = None;
        target.check(self.trace, other_trace)?;
        let format = target.format_for(self.trace);
        if !self.filter.is_empty() && matches!(format, ExportFormat::Native | ExportFormat::Perfetto) {
            let reason = "--filter needs CSV or JSON: without the other threads' switches, a trace's own tools would show runs that never happened";
            return Err(target.rejection(reason));
        }
        let mut notes = Vec::new();
        let written = target.write_with(self.trace, |out| match format {
            ExportFormat::Csv => intervals::write_csv(self, out),
            ExportFormat::Json => intervals::write_json(self, out),
            ExportFormat::Native | ExportFormat::Perfetto => self.write_trace(format, &mut notes, out),
        });
        written.map(|()| notes).map_err(|kind| match kind {
            ErrorKind::Io(error) => {
                let explained = io::Error::new(error.kind(), format!("nothing was exported: {error}"));
                ErrorKind::Io(explained).at(&target.path)
            }
            kind => kind.at(&target.path),
        })
    }

    /// Writes a cut, in the source's own format or converted to Perfetto.
    fn write_trace(&self, format: ExportFormat, notes: &mut Vec<String>, out: &mut Output) -> Fallible<()> {
        let Opened { index, reader } = self.trace.opened(self.monitor)?;
        let is_conversion =
            format == ExportFormat::Perfetto && self.trace.format_name() != perfetto::FORMAT.id;
        // Activity can begin before anything that the timeline knows of, and an export of the whole trace keeps it.
        let is_whole = self.span.holds(self.timeline.reach) && !self.timeline.is_cut;
        let CutActivity { events: activity, top_frequency } =
            activity::gather(self, if is_whole { Span::ALL } else { self.span })?;
        let mut reach = self.span;
        if is_whole {
            for event in &activity {
                reach = reach.joined(event.span());
            }
        }
        let (mut plan, outside_intervals) =
            plan::build(self, reach, activity::recorded_marks(self, self.span)?, is_conversion)?;
        plan.sections.top_frequency = top_frequency;
        let marks: Vec<Mark> =
            self.marks.iter().filter(|mark| mark.span().touches(self.span)).cloned().collect();
        let block = [self.trace.stored().unknown_blocks(), block::encode_cut(&plan)].concat();
        let wants_names = is_conversion || self.symbols.are_stored;
        let stacks = stacks::gather(self, plan.reach(), &outside_intervals, wants_names)?;
        let stacks_to_store = match &stacks.named {
            Some(named) if self.symbols.are_stored => named,
            _ => &stacks.plain,
        };
        let mut large_blocks = if stacks_to_store.is_empty() {
            Vec::new()
        } else {
            stacks_codec::encode_block(stacks_to_store)?
        };
        // The activity's block is written even if empty. It tells readers not to pair up the cut's own begin and
        // end events, some of which have lost their other half.
        if self.trace.has_activity() {
            large_blocks.extend(activity_codec::encode_block(&activity)?);
        }
        notes.clone_from(&stacks.notes);

        // Copies of stack memory are unwound now, and the cut stores the call chains in their place.
        let user_chains = if reader.has_stack_copies() && !is_conversion {
            runlane_model::load::stacks::user_chains(
                self.trace,
                plan.reach(),
                self.symbols.symbolizer,
                self.monitor,
            )?
        } else {
            UserChains::default()
        };
        let cut = Cut {
            user_chains: &user_chains,
            absent_processes: &self.absent_processes(plan.reach()),
            plan: &plan,
            block: &block,
            large_blocks: &large_blocks,
            marks: &marks,
            unneeded: &self.unneeded_chunks(&index.chunks, plan.reach()),
            monitor: self.monitor,
        };
        if is_conversion {
            convert::write(self, &cut, stacks.named.as_ref().unwrap_or(&stacks.plain), &activity, out)?;
        } else {
            reader.cut(&cut, out)?;
        }
        Ok(self.trace.content.check_unchanged()?)
    }

    /// The pids of the processes that ended before `reach` or began after it. A pid is left out if another process has
    /// it within `reach`.
    fn absent_processes(&self, reach: Span) -> FxHashSet<Pid> {
        let timeline = self.timeline;
        let mut absent = FxHashSet::default();
        let mut present = FxHashSet::default();
        for index in timeline.thread_indices() {
            let thread = timeline.thread(index);
            let is_absent = thread.exited.is_some_and(|exit| exit < reach.from)
                || thread.started.is_some_and(|start| start > reach.to);
            let processes = if is_absent { &mut absent } else { &mut present };
            // A thread whose process is unknown may be a main thread, whose tid is the pid.
            processes.insert(timeline.process_of(index).map_or(Pid(thread.tid.0), |process| process.pid));
        }
        &absent - &present
    }

    /// The chunks (separately decodable pieces of the file) that the cut can leave out: the *skippable* ones, whose
    /// events matter only at their own time, that lie outside `reach`. A chunk with a CPU's last switch before `reach`
    /// is kept, because other tools learn from that switch who is running at the start.
    fn unneeded_chunks<'c>(&self, chunks: &'c [Chunk], reach: Span) -> Vec<&'c Chunk> {
        let at_start = self.timeline.cpus().filter_map(|lane| lane.cpu_slices_before(reach.from).next());
        let mut last_switches: Vec<Time> = at_start.map(|cpu_slice| cpu_slice.span.from).collect();
        last_switches.sort_unstable();
        let is_needed = |span: Span| {
            let next_switch = last_switches.get(last_switches.partition_point(|&time| time < span.from));
            let holds_a_last_switch = next_switch.is_some_and(|&time| time <= span.to);
            span.touches(reach) || holds_a_last_switch
        };
        let skippable = self.trace.skippable_chunks.get().into_iter().flatten();
        skippable
            .filter(|chunk| !is_needed(chunk.span))
            .filter_map(|chunk| chunks.get(chunk.number))
            .collect()
    }
}

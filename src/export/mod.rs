//! A range of a trace, written to a new file.

mod activity;
mod convert;
mod intervals;
mod name;
mod names;
mod plan;
mod stacks;
mod surroundings;
mod target;

use std::io;

use rustc_hash::FxHashSet;

use activity::CutActivity;
pub use names::store_names;
pub use stacks::CutSymbols;
pub use target::Target;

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

pub struct Export<'a> {
    pub trace: &'a Trace,
    pub timeline: &'a Timeline,
    pub marks: &'a [Mark],
    pub span: Span,
    pub filter: &'a Filter,
    pub symbols: CutSymbols<'a>,
    pub monitor: &'a Monitor,
}

impl Export<'_> {
    /// A file appears whole or not at all. It never replaces the source. Returns notes on missing symbols.
    pub fn write(&self, target: &Target) -> Result<Vec<String>, Error> {
        target.check(self.trace, None)?;
        let format = target.format();
        if !self.filter.is_empty() && matches!(format, ExportFormat::Native | ExportFormat::Perfetto) {
            let reason = "--filter needs CSV or JSON: without the other threads' switches, a trace's own tools would show runs that never happened";
            return Err(target.refusal(reason));
        }
        let mut notes = Vec::new();
        let written = target.receive(self.trace, |out| match format {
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

    fn write_trace(&self, format: ExportFormat, notes: &mut Vec<String>, out: &mut Output) -> Fallible<()> {
        let Opened { index, reader } = self.trace.opened(self.monitor)?;
        let converts = format == ExportFormat::Perfetto && self.trace.format_name() != perfetto::FORMAT.id;
        // Tracks can begin before all that the timeline knows of, and an export of the whole trace keeps them.
        let is_whole = self.span.holds(self.timeline.reach) && !self.timeline.is_cut;
        let CutActivity { events: activity, top_frequency } =
            activity::gather(self, if is_whole { Span::ALL } else { self.span })?;
        let reach =
            activity.iter().filter(|_| is_whole).fold(self.span, |reach, event| reach.joined(event.span()));
        let (mut plan, outside) =
            plan::plan(self, reach, activity::recorded_marks(self, self.span)?, converts)?;
        plan.sections.top_frequency = top_frequency;
        let marks: Vec<Mark> =
            self.marks.iter().filter(|mark| mark.span().touches(self.span)).cloned().collect();
        let block = [self.trace.stored().unknown_blocks(), block::encode_cut(&plan)].concat();
        let stacks = stacks::gather(self, plan.reach(), &outside, converts || self.symbols.are_stored)?;
        let stored = stacks.named.as_ref().filter(|_| self.symbols.are_stored).unwrap_or(&stacks.plain);
        let mut large_blocks =
            if stored.is_empty() { Vec::new() } else { stacks_codec::encode_block(stored)? };
        // Even an empty block says that the cut's own events, which lack their other ends, are not to be paired.
        if self.trace.has_activity() {
            large_blocks.extend(activity_codec::encode_block(&activity)?);
        }
        notes.clone_from(&stacks.notes);

        let user_chains = if reader.has_stack_copies() && !converts {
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
        if converts {
            convert::write(self, &cut, stacks.named.as_ref().unwrap_or(&stacks.plain), &activity, out)?;
        } else {
            reader.cut(&cut, out)?;
        }
        Ok(self.trace.content.check_unchanged()?)
    }

    /// Those that ended before `reach` or began after it, unless another with the same pid lives in it.
    fn absent_processes(&self, reach: Span) -> FxHashSet<Pid> {
        let timeline = self.timeline;
        let mut absent = FxHashSet::default();
        let mut present = FxHashSet::default();
        for index in timeline.thread_indices() {
            let thread = timeline.thread(index);
            let is_absent = thread.exited.is_some_and(|exit| exit < reach.from)
                || thread.started.is_some_and(|start| start > reach.to);
            let processes = if is_absent { &mut absent } else { &mut present };
            processes.extend(timeline.process_of(index).map(|process| process.pid));
            // A thread whose process is unknown may lead one.
            processes.extend(thread.process.is_none().then_some(Pid(thread.tid.0)));
        }
        &absent - &present
    }

    /// The bare ones outside `reach`. Other tools need each CPU's last switch before it too.
    fn unneeded_chunks<'c>(&self, chunks: &'c [Chunk], reach: Span) -> Vec<&'c Chunk> {
        let at_start = self.timeline.cpus().filter_map(|lane| lane.cpu_slices_before(reach.from).next());
        let mut last_switches: Vec<Time> = at_start.map(|cpu_slice| cpu_slice.span.from).collect();
        last_switches.sort_unstable();
        let is_needed = |span: Span| {
            let next = last_switches.get(last_switches.partition_point(|&time| time < span.from));
            span.touches(reach) || next.is_some_and(|&time| time <= span.to)
        };
        let bare = self.trace.skippable_chunks.get().into_iter().flatten();
        bare.filter(|chunk| !is_needed(chunk.span)).filter_map(|chunk| chunks.get(chunk.number)).collect()
    }
}

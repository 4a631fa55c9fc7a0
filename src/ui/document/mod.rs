//! A document is an open trace: its timeline, which may still be growing, its activity, its derived tracks, its stacks
//! and its marks. Panes are views of a document.
//!
//! A [`Feed`] fills the timeline in the background, and may go on for ever. Keys work on what has loaded: only an
//! export, recorded marks and the hiding of quiet threads wait for the end.
//!
//! The *activity* is what a trace holds beside scheduling: slices, counters, interrupts and disk requests. A *derived*
//! track, such as a run queue, is computed from the timeline when it is first shown. A *quiet* thread does nothing in
//! the view, and is normally hidden.

mod activity;
mod code;
mod markbook;
mod options;
mod visible_marks;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use activity::ActivityLoader;
pub use code::{CodeLoader, LoadedStacks};
pub use markbook::{MarkBook, SaveOutcome};
pub use options::Options;
use runlane_analysis::code::Code;
use runlane_model::activity::Activity;
use runlane_model::load::{self, SharedTimeline};
use runlane_model::timeline::Timeline;
use runlane_model::tracks::{Track, TrackContext, TrackId};
use runlane_symbols::Symbolizer;
use runlane_trace::base::error::Error;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Span, Tid};
use runlane_trace::stream::Trace;
use rustc_hash::FxHashMap;
pub use visible_marks::VisibleMarks;

use super::jobs::{BackgroundQuery, Job, Jobs, TimelineReader};
use crate::report::coverage;

/// How often the viewer takes note that a timeline has grown.
const REFRESH: Duration = Duration::from_millis(150);
/// With more recorded marks than this, they show only with their thread, so they do not bury the user's own.
const MAX_SHARED_RECORDED_MARKS: usize = 200;
/// The pause after a refresh is at least this many times as long as the refresh took.
const REFRESH_REST_FACTOR: u32 = 20;

/// Fills a timeline on another thread, for as long as it likes. It should stop when the monitor is stopped.
pub type Feed = Box<dyn FnOnce(&Trace, &SharedTimeline, &Monitor) -> Result<(), Error> + Send>;

/// The feed for a trace that is complete on disk.
pub fn whole_file() -> Feed {
    Box::new(|trace, timeline, monitor| {
        match load::cached::load_into(trace, timeline, monitor) {
            Ok(()) => load::add_start_modules(trace, timeline, monitor),
            // What has loaded is kept, and the title says that the rest is missing.
            Err(_) if timeline.read().arena.failure.is_some() => Ok(()),
            failed => failed,
        }
    })
}

/// The file that an export wrote, and notes on the symbols that it lacks.
type Exported = (PathBuf, Vec<String>);

pub struct Document {
    pub options: Options,
    /// `None` until the file has been opened.
    pub trace: Option<Arc<Trace>>,
    pub reader: TimelineReader,
    /// The user's marks.
    pub book: MarkBook,
    pub stacks: CodeLoader,
    pub activity_loader: ActivityLoader,
    pub export: Option<Job<Result<Exported, Error>>>,
    /// A live document's recording, until that has ended. Stopping the job ends it.
    pub recording: Option<Job<()>>,
    /// The progress of opening and loading.
    pub monitor: Monitor,
    /// Whether the recording leaves out enough to warn of.
    pub is_partial: bool,
    opening: Option<Job<Result<Trace, Error>>>,
    /// The feed, until the trace is open and `feeding` runs it.
    feed: Option<Feed>,
    feeding: Option<Job<Result<(), Error>>>,
    next_refresh: Instant,
    /// The indices of each thread's recorded marks. Empty unless the trace has too many to show together.
    recorded_by_thread: FxHashMap<Option<Tid>, Vec<usize>>,
    /// For each kind of track, what has been derived for it. Most kinds derive nothing.
    derived: Vec<BackgroundQuery<(), Box<dyn Track>>>,
}

impl Document {
    /// Call this after the sources of symbols have changed. The old stacks stay on screen meanwhile.
    pub fn read_stacks_again(&mut self) {
        if let Some(trace) = &self.trace
            && !self.reader.is_growing
        {
            self.stacks.close();
            self.stacks.replace_symbolizer(Symbolizer::new(self.options.symbols.clone(), &self.options.path));
            self.stacks.start(trace, &self.reader);
        }
    }

    /// Returns at once. The trace opens and loads in the background.
    pub fn open(options: Options, feed: Feed, jobs: &Jobs) -> Document {
        let path = options.path.clone();
        let mut document = Document::unopened(options, jobs);
        document.start_opening(move |monitor| load::open(&path, monitor), feed);
        document
    }

    pub fn unopened(options: Options, jobs: &Jobs) -> Document {
        Document {
            stacks: CodeLoader::new(Symbolizer::new(options.symbols.clone(), &options.path)),
            options,
            trace: None,
            reader: TimelineReader {
                timeline: Arc::default(),
                version: 0,
                is_growing: true,
                jobs: jobs.clone(),
            },
            activity_loader: ActivityLoader::default(),
            book: MarkBook::default(),
            export: None,
            recording: None,
            monitor: Monitor::default(),
            is_partial: false,
            opening: None,
            feed: None,
            feeding: None,
            next_refresh: Instant::now(),
            recorded_by_thread: FxHashMap::default(),
            derived: TrackId::all().map(|_| BackgroundQuery::default()).collect(),
        }
    }

    pub fn start_opening(
        &mut self,
        open: impl FnOnce(&Monitor) -> Result<Trace, Error> + Send + 'static,
        feed: Feed,
    ) {
        let monitor = self.monitor.clone();
        self.opening = Some(self.reader.jobs.spawn(move |_| open(&monitor)));
        self.feed = Some(feed);
    }

    /// For a live document: whether the recording's file is whole.
    pub fn has_recording_ended(&mut self) -> bool {
        Job::finish(&mut self.recording, Duration::ZERO);
        self.recording.is_none()
    }

    /// Takes the recording and the marks from the live document that this one replaces.
    pub fn succeed(&mut self, old: &mut Document) {
        self.recording = old.recording.take();
        self.book = std::mem::take(&mut old.book);
        if let Some(trace) = self.trace.as_ref().filter(|_| !self.options.is_live) {
            self.book.attach(trace, &self.reader.jobs);
        }
    }

    pub fn is_growing(&self) -> bool {
        self.reader.is_growing
    }

    /// The stacks, with the names that have been found so far.
    pub fn code(&self) -> Option<&Code> {
        self.stacks.loaded.as_ref().map(|stacks| &stacks.code)
    }

    /// `None` until the activity has been read. It may then be empty.
    pub fn activity(&self) -> Option<&Activity> {
        self.activity_loader.loaded.as_deref()
    }

    /// The activity and the stacks, to share with a background job. `None` until the activity is read and the stacks
    /// have all the names that local files give.
    pub fn activity_and_stacks(&self) -> Option<(Arc<Activity>, Option<Arc<LoadedStacks>>)> {
        let is_naming = self.stacks.monitor().is_some() && !self.stacks.is_fetching();
        if is_naming {
            return None;
        }
        Some((self.activity_loader.loaded.clone()?, self.stacks.loaded.clone()))
    }

    /// If the trace has opened within `timeout`, takes it in and starts the feed.
    pub fn collect_opening(&mut self, timeout: Duration) -> Result<(), Error> {
        let Some(trace) = Job::finish(&mut self.opening, timeout).transpose()? else { return Ok(()) };
        self.book = MarkBook::new(&trace, self.options.read_only || self.options.is_live);
        let trace = Arc::clone(self.trace.insert(Arc::new(trace)));
        let timeline = Arc::clone(&self.reader.timeline);
        let monitor = self.monitor.clone();
        self.feeding =
            self.feed.take().map(|feed| self.reader.jobs.spawn(move |_| feed(&trace, &timeline, &monitor)));
        Ok(())
    }

    /// Takes note of what has loaded, and starts on the activity and the stacks once the timeline is complete.
    pub fn update(&mut self) -> Result<(), Error> {
        self.collect_opening(Duration::ZERO)?;
        let has_ended = Job::finish(&mut self.feeding, Duration::ZERO).transpose()?.is_some();
        if has_ended || self.feeding.is_some() && Instant::now() >= self.next_refresh {
            self.reader.version += 1;
            self.next_refresh = Instant::now() + REFRESH;
        }
        if let Some(trace) = &self.trace {
            if has_ended {
                self.activity_loader.start(trace, &self.reader);
                self.stacks.start(trace, &self.reader);
            } else {
                self.activity_loader.update();
                self.stacks.update(trace, &self.reader);
            }
        }
        if has_ended {
            self.reader.is_growing = false;
            let timeline = self.reader.timeline.read();
            self.is_partial = !coverage::warnings(&timeline).is_empty();
            if timeline.recorded_marks.len() > MAX_SHARED_RECORDED_MARKS {
                for (index, mark) in timeline.recorded_marks.iter().enumerate() {
                    self.recorded_by_thread.entry(mark.thread).or_default().push(index);
                }
            }
        }
        Ok(())
    }

    /// Delays the next refresh in proportion to the last one's length, so that slow refreshes leave time for keys.
    pub fn postpone_refresh(&mut self, last_took: Duration) {
        self.next_refresh = self.next_refresh.max(Instant::now() + last_took * REFRESH_REST_FACTOR);
    }

    /// Starts to derive a track that is about to be shown, if it is of a derived kind.
    pub fn want_track(&mut self, id: TrackId) {
        if let Some(derive) = id.kind().derive {
            self.derived[id.index()]
                .ask((), &self.reader, move |timeline, (), monitor| derive(timeline, monitor));
        }
    }

    /// The derived track once that is ready, and otherwise the one in the table of tracks.
    pub fn track(&self, id: TrackId) -> &dyn Track {
        self.derived[id.index()].answer().map_or(id.kind().track, Box::as_ref)
    }

    pub fn track_context<'a>(&'a self, timeline: &'a Timeline) -> TrackContext<'a> {
        TrackContext { timeline, activity: self.activity() }
    }

    pub fn is_deriving(&self, id: TrackId) -> bool {
        self.derived[id.index()].is_working()
    }

    pub fn has_slices(&self) -> bool {
        self.activity().is_some_and(|activity| !activity.tracks.is_empty())
    }

    /// The range that the viewer shows: the lanes, and any marks and slices before or after them.
    ///
    /// The recording itself can begin hours before any of those.
    pub fn extent(&self, timeline: &Timeline) -> Span {
        if !timeline.is_complete {
            return timeline.span;
        }
        let marks = self.book.marks.iter().chain(&timeline.recorded_marks);
        let marked =
            marks.fold(timeline.span, |extent, mark| extent.joined(mark.span().clipped_to(timeline.reach)));
        // `timeline.reach` is the whole range that the recording covers. If it is empty, only the activity gives a
        // range. In a cut (a range exported from a longer trace), slices can run past it, and are clipped.
        match self.activity().and_then(|activity| activity.extent) {
            Some(activity_extent) if timeline.reach == Span::default() => activity_extent,
            _ if timeline.is_cut => marked.joined(
                self.activity_loader.slices_extent.map_or(marked, |slices| slices.clipped_to(timeline.reach)),
            ),
            _ => marked.joined(self.activity_loader.slices_extent.unwrap_or(marked)),
        }
    }

    pub fn shows_marks_by_thread(&self) -> bool {
        !self.recorded_by_thread.is_empty()
    }

    /// The recorded marks to show: all, or only those of the thread `writer` if there are too many. The list is empty
    /// while the trace loads, since marks are sorted only at the end.
    pub fn recorded_marks<'a>(&'a self, timeline: &'a Timeline, writer: Option<Tid>) -> VisibleMarks<'a> {
        if self.is_growing() {
            return VisibleMarks::all(&[]);
        }
        if !self.shows_marks_by_thread() {
            return VisibleMarks::all(&timeline.recorded_marks);
        }
        let chosen = self.recorded_by_thread.get(&writer).or(self.recorded_by_thread.get(&None));
        VisibleMarks::chosen(&timeline.recorded_marks, chosen.map_or(&[], Vec::as_slice))
    }

    /// Stops loading or recording, removes a half-written export, and finishes a save.
    pub fn close(&mut self) {
        self.monitor.stop();
        if let Some(recording) = self.recording.take() {
            recording.cancel_and_wait();
        }
        // An error can be ignored, since marks that stay unsaved are printed on leaving.
        if self.options.is_live
            && self.book.has_unsaved()
            && let Ok(trace) = Trace::open(&self.options.path)
        {
            self.book.attach(&trace, &self.reader.jobs);
        }
        self.stacks.close();
        if let Some(export) = self.export.take() {
            export.cancel_and_wait();
        }
        while self.book.is_saving() {
            self.book.collect(Duration::from_secs(1), &self.reader.jobs);
        }
    }
}

/// Closing on drop means that a panic loses no mark.
impl Drop for Document {
    fn drop(&mut self) {
        self.close();
    }
}

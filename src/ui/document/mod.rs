//! An open trace: its timeline, which may still be growing, its tracks and its marks.

mod activity;
mod code;
mod markbook;
mod marks_on_show;
mod options;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use activity::ActivityLoader;
pub use code::{CodeLoader, Known};
pub use markbook::{MarkBook, SaveOutcome};
pub use marks_on_show::MarksOnShow;
pub use options::Options;
use runlane_analysis::code::Code;
use runlane_model::activity::Activity;
use runlane_model::load::{self, SharedTimeline};
use runlane_model::timeline::Timeline;
use runlane_model::timeline::tracks::{TRACKS, Track, TrackId, TrackSource};
use runlane_symbols::Symbolizer;
use runlane_trace::base::error::Error;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Span, Tid};
use runlane_trace::stream::Trace;
use rustc_hash::FxHashMap;

use super::jobs::{Job, Jobs, Query, Reading};
use crate::report::coverage;

/// How often a growing timeline is looked at again.
const REFRESH: Duration = Duration::from_millis(150);
/// Beyond this, recorded marks show only with their thread, so they do not bury the user's own.
const MAX_SHARED_RECORDED_MARKS: usize = 200;

/// Fills a timeline on another thread, for as long as it likes. It should stop when the monitor is stopped.
pub type Feed = Box<dyn FnOnce(&Trace, &SharedTimeline, &Monitor) -> Result<(), Error> + Send>;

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

/// The file, and notes on the symbols that it lacks.
type Exported = (PathBuf, Vec<String>);

pub struct Document {
    pub options: Options,
    pub trace: Option<Arc<Trace>>,
    pub reading: Reading,
    pub book: MarkBook,
    pub stacks: CodeLoader,
    pub tracks: ActivityLoader,
    pub export: Option<Job<Result<Exported, Error>>>,
    /// Of opening and loading.
    pub monitor: Monitor,
    /// The recording leaves out enough to warn of.
    pub is_partial: bool,
    opening: Option<Job<Result<Trace, Error>>>,
    feed: Option<Feed>,
    feeding: Option<Job<Result<(), Error>>>,
    next_refresh: Instant,
    /// For each thread that wrote any, its recorded marks, if the trace has too many to show together.
    markers: FxHashMap<Option<Tid>, Vec<usize>>,
    /// Beside [`TRACKS`].
    derived: Vec<Query<(), Box<dyn Track>>>,
}

impl Document {
    /// After the sources of symbols have changed. What is known stays on show meanwhile.
    pub fn read_stacks_again(&mut self) {
        if let Some(trace) = self.trace.as_ref().filter(|_| !self.reading.is_growing) {
            self.stacks.close();
            self.stacks.replace_symbolizer(Symbolizer::new(self.options.symbols.clone(), &self.options.path));
            self.stacks.start(trace, &self.reading);
        }
    }

    /// Returns at once. The trace opens and loads in the background.
    pub fn open(options: Options, feed: Feed, jobs: &Jobs) -> Document {
        let monitor = Monitor::default();
        let path = options.path.clone();
        let shared = monitor.clone();
        Document {
            stacks: CodeLoader::new(Symbolizer::new(options.symbols.clone(), &options.path)),
            options,
            trace: None,
            reading: Reading { timeline: Arc::default(), version: 0, is_growing: true, jobs: jobs.clone() },
            tracks: ActivityLoader::default(),
            book: MarkBook::default(),
            export: None,
            monitor,
            is_partial: false,
            opening: Some(jobs.spawn(move |_| load::open(&path, &shared))),
            feed: Some(feed),
            feeding: None,
            next_refresh: Instant::now(),
            markers: FxHashMap::default(),
            derived: TRACKS.iter().map(|_| Query::default()).collect(),
        }
    }

    pub fn is_growing(&self) -> bool {
        self.reading.is_growing
    }

    /// Its stacks, with the names that have been found so far.
    pub fn code(&self) -> Option<&Code> {
        self.stacks.known.as_ref().map(|known| &known.code)
    }

    /// Once it has been read. It may be empty.
    pub fn activity(&self) -> Option<&Activity> {
        self.tracks.known.as_deref()
    }

    /// The tracks and stacks, to share with a background job. `None` until the tracks are read and the stacks have
    /// all the names that local files give.
    pub fn tracks_and_stacks(&self) -> Option<(Arc<Activity>, Option<Arc<Known>>)> {
        let is_naming = self.stacks.monitor().is_some() && !self.stacks.is_fetching();
        if is_naming {
            return None;
        }
        Some((self.tracks.known.clone()?, self.stacks.known.clone()))
    }

    pub fn collect_opening(&mut self, patience: Duration) -> Result<(), Error> {
        let Some(trace) = Job::finish(&mut self.opening, patience).transpose()? else { return Ok(()) };
        match self.trace {
            None => self.book = MarkBook::new(&trace, self.options.read_only || self.options.is_live),
            Some(_) => self.book.attach(&trace, &self.reading.jobs),
        }
        let trace = Arc::clone(self.trace.insert(Arc::new(trace)));
        let timeline = Arc::clone(&self.reading.timeline);
        let monitor = self.monitor.clone();
        self.feeding =
            self.feed.take().map(|feed| self.reading.jobs.spawn(move |_| feed(&trace, &timeline, &monitor)));
        Ok(())
    }

    /// The finished file has more than the one that was opened, and takes marks.
    fn open_what_was_recorded(&mut self) {
        self.options.is_live = false;
        self.monitor = Monitor::default();
        let path = self.options.path.clone();
        self.opening = Some(self.reading.jobs.spawn(move |monitor| load::open(&path, monitor)));
        self.feed = Some(Box::new(load::load_again));
    }

    /// Takes note of what has loaded.
    pub fn update(&mut self) -> Result<(), Error> {
        self.collect_opening(Duration::ZERO)?;
        let has_ended = Job::finish(&mut self.feeding, Duration::ZERO).transpose()?.is_some();
        if has_ended && self.options.is_live {
            self.open_what_was_recorded();
            return Ok(());
        }
        if has_ended || self.feeding.is_some() && Instant::now() >= self.next_refresh {
            self.reading.version += 1;
            self.next_refresh = Instant::now() + REFRESH;
        }
        if let Some(trace) = &self.trace {
            if has_ended {
                self.tracks.start(trace, &self.reading);
                self.stacks.start(trace, &self.reading);
            } else {
                self.tracks.update();
                self.stacks.update(trace, &self.reading);
            }
        }
        if has_ended {
            self.reading.is_growing = false;
            let timeline = self.reading.timeline.read();
            self.is_partial = !coverage::warnings(&timeline).is_empty();
            if timeline.recorded_marks.len() > MAX_SHARED_RECORDED_MARKS {
                for (at, mark) in timeline.recorded_marks.iter().enumerate() {
                    self.markers.entry(mark.thread).or_default().push(at);
                }
            }
        }
        Ok(())
    }

    /// With very many threads, sorting them after each refresh must not take the time that keys need.
    pub fn put_off_refresh(&mut self, last_took: Duration) {
        self.next_refresh = self.next_refresh.max(Instant::now() + last_took * 20);
    }

    /// Starts to work out a track that is about to be shown.
    pub fn want_track(&mut self, track: TrackId) {
        if let TrackSource::Derived(build) = track.kind().source {
            self.derived[track.0]
                .ask((), &self.reading, move |timeline, (), monitor| build(timeline, monitor));
        }
    }

    /// `None` until it has been worked out.
    pub fn track(&self, track: TrackId) -> Option<&dyn Track> {
        match track.kind().source {
            TrackSource::Direct(track) => Some(track),
            TrackSource::Derived(_) => self.derived[track.0].answer().map(Box::as_ref),
        }
    }

    pub fn is_deriving(&self, track: TrackId) -> bool {
        self.derived[track.0].is_working()
    }

    pub fn has_slices(&self) -> bool {
        self.activity().is_some_and(|activity| !activity.tracks.is_empty())
    }

    /// The lanes, and any marks and slices before or after them. The recording itself can begin hours before either.
    pub fn extent(&self, timeline: &Timeline) -> Span {
        if !timeline.is_complete {
            return timeline.span;
        }
        let marks = self.book.marks.iter().chain(&timeline.recorded_marks);
        let marked =
            marks.fold(timeline.span, |extent, mark| extent.joined(mark.span().clipped_to(timeline.reach)));
        match self.activity().and_then(|activity| activity.extent) {
            Some(tracks) if timeline.reach == Span::default() => tracks,
            _ if timeline.is_cut => marked
                .joined(self.tracks.slices_extent.map_or(marked, |slices| slices.clipped_to(timeline.reach))),
            _ => marked.joined(self.tracks.slices_extent.unwrap_or(marked)),
        }
    }

    pub fn shows_marks_by_thread(&self) -> bool {
        !self.markers.is_empty()
    }

    /// All of them, or only `writer`'s where there are thousands. They are in order only once all have loaded.
    pub fn recorded_marks<'a>(&'a self, timeline: &'a Timeline, writer: Option<Tid>) -> MarksOnShow<'a> {
        if self.is_growing() {
            return MarksOnShow::all(&[]);
        }
        if !self.shows_marks_by_thread() {
            return MarksOnShow::all(&timeline.recorded_marks);
        }
        let chosen = self.markers.get(&writer).or(self.markers.get(&None));
        MarksOnShow::chosen(&timeline.recorded_marks, chosen.map_or(&[], Vec::as_slice))
    }

    /// Stops loading or recording, removes a half-written export, and finishes a save.
    pub fn close(&mut self) {
        self.monitor.stop();
        if self.options.is_live
            && Job::finish(&mut self.feeding, Duration::MAX).is_some()
            && self.book.has_unsaved()
        {
            self.open_what_was_recorded();
        }
        if self.book.has_unsaved() && self.opening.is_some() {
            // Marks that this fails to save are printed.
            self.feed = None;
            let _ = self.collect_opening(Duration::MAX);
        }
        self.stacks.close();
        if let Some(export) = self.export.take() {
            export.cancel_and_wait();
        }
        while self.book.is_saving() {
            self.book.collect(Duration::from_secs(1), &self.reading.jobs);
        }
    }
}

/// So a panic loses no mark either.
impl Drop for Document {
    fn drop(&mut self) {
        self.close();
    }
}

//! The viewer's state, and how it follows the background work.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::cells::CellCache;
use super::jobs::{Job, Message, Pending, Query};
use super::lanes::{GroupKey, Lanes};
use super::markbook::MarkBook;
use super::theme::Theme;
use super::viewport::Viewport;
use crate::analysis::chain::{Chain, Woken};
use crate::analysis::delays::{Delay, Latencies};
use crate::analysis::filter::Filter;
use crate::analysis::ranking::{Measure, Ranking};
use crate::base::error::Error;
use crate::base::monitor::Monitor;
use crate::event::{Contention, Mark, Span, ThreadIndex, Tid, Time};
use crate::load::SharedTimeline;
use crate::report::rows::DelayRow;
use crate::report::time_arg::{RangeArg, TimeArg};
use crate::stream::Trace;
use crate::timeline::{GroupIndex, Load, Stretch, Timeline, Totals};

pub struct Options {
    pub path: PathBuf,
    pub is_demo: bool,
    pub read_only: bool,
    pub range: RangeArg,
    pub filter: String,
    pub tid: Option<u32>,
    pub at: Option<TimeArg>,
    pub theme: Theme,
}

impl Options {
    pub fn new(path: &Path) -> Options {
        Options {
            path: path.to_owned(),
            is_demo: false,
            read_only: false,
            range: RangeArg::default(),
            filter: String::new(),
            tid: None,
            at: None,
            theme: Theme::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Panel {
    #[default]
    Details,
    Threads,
    Delays,
    Chain,
    Exits,
    Marks,
}

impl Panel {
    pub const ALL: [Panel; 6] =
        [Panel::Details, Panel::Threads, Panel::Delays, Panel::Chain, Panel::Exits, Panel::Marks];
}

/// What the rows of the Threads panel are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rollup {
    #[default]
    Threads,
    Processes,
    Cpus,
}

#[derive(Default)]
pub struct PanelState {
    pub shown: Panel,
    pub row: usize,
    pub scroll: usize,
    pub measure: Measure,
    pub rollup: Rollup,
    pub lists_waits: bool,
}

/// Answers that are worked out in the background.
#[derive(Default)]
pub struct Answers {
    pub totals: Query<(Span, Filter, Measure, Rollup), Ranking>,
    pub delays: Query<(Span, Filter, Stretch), Vec<DelayRow>>,
    pub exits: Query<(Span, Filter), Vec<(Time, ThreadIndex)>>,
    pub latencies: Query<(Span, ThreadIndex), Latencies>,
    pub contention: Query<Delay, Option<Contention>>,
    pub group: Query<(Span, GroupKey, u64), Totals>,
    pub worst: Query<(), Option<(Delay, Contention)>>,
}

impl Answers {
    pub fn all(&mut self) -> [&mut dyn Pending; 7] {
        [
            &mut self.totals,
            &mut self.delays,
            &mut self.exits,
            &mut self.latencies,
            &mut self.contention,
            &mut self.group,
            &mut self.worst,
        ]
    }
}

/// The result of work that a key started.
pub enum Errand {
    Waker(Option<Woken>),
    Woken(Option<Woken>),
    Chain(Option<Chain>, ChainUse),
    Exported(Result<PathBuf, Error>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChainUse {
    Show,
    Pin,
    Mark,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Selection {
    #[default]
    None,
    /// From here to the cursor.
    Growing(Time),
    Fixed(Span),
}

pub enum Purpose {
    NewMark(Mark),
    ChangeMark {
        old: Mark,
        new: Mark,
    },
    /// With the filter to go back to.
    Filter(String),
    GoTo,
    Export(Span),
    /// The user has been told that this file exists, and entering it again replaces it.
    Replace(Span, PathBuf),
    SaveCopy,
}

pub struct Prompt {
    pub purpose: Purpose,
    pub input: tui_input::Input,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlay {
    Help,
    Info,
}

pub struct Status {
    pub text: String,
    pub is_error: bool,
}

/// Where a jump started.
pub struct Place {
    pub view: Viewport,
    pub cursor: Time,
    pub lane: Option<super::lanes::Lane>,
    pub links: Vec<Woken>,
}

/// What only the terminal can do.
#[derive(Debug, PartialEq, Eq)]
pub enum Request {
    Copy(String),
    Suspend,
    Redraw,
    Quit,
}

/// Beyond this, recorded marks show only with their thread, so they do not bury the user's own.
pub const MAX_SHARED_RECORDED_MARKS: usize = 200;

pub struct Viewer {
    pub(super) options: Options,
    pub(super) size: (u16, u16),
    pub(super) wake: Sender<Message>,
    pub(super) inbox: Receiver<Message>,
    pub(super) opening: Option<Job<Result<Trace, Error>>>,
    pub(super) loading: Option<Job<Result<GroupIndex, Error>>>,
    pub(super) trace: Option<Arc<Trace>>,
    pub(super) timeline: Arc<SharedTimeline>,
    pub(super) index: GroupIndex,
    /// Rises whenever the viewer takes note that the timeline has grown.
    pub(super) version: u64,
    pub(super) next_refresh: Instant,
    /// For each thread that wrote any, its recorded marks, if the trace has too many to show together.
    pub(super) markers: FxHashMap<Option<Tid>, Vec<usize>>,
    pub(super) overview: (u64, Vec<Load>),
    pub(super) view: Viewport,
    pub(super) cursor: Time,
    /// The user has not moved yet, so the view may still place itself.
    pub(super) is_untouched: bool,
    /// The recording leaves out enough to warn of.
    pub(super) is_partial: bool,
    pub(super) selection: Selection,
    /// Where the mouse button went down.
    pub(super) drag_from: Option<Time>,
    pub(super) lanes: Lanes,
    pub(super) cells: CellCache,
    pub(super) panel: PanelState,
    pub(super) answers: Answers,
    pub(super) errand: Option<Job<Errand>>,
    pub(super) export: Option<Job<Errand>>,
    pub(super) chain: Option<Chain>,
    /// The wake-ups that are drawn on the lanes.
    pub(super) links: Vec<Woken>,
    pub(super) history: Vec<Place>,
    pub(super) book: MarkBook,
    pub(super) prompt: Option<Prompt>,
    /// With how far it is scrolled.
    pub(super) overlay: Option<(Overlay, u16)>,
    pub(super) status: Option<Status>,
    pub(super) is_warned_of_unsaved: bool,
    pub(super) requests: Vec<Request>,
    /// What ends the viewer at once.
    pub(super) failure: Option<String>,
    pub(super) monitor: Monitor,
}

impl Viewer {
    /// Returns at once. The trace opens and loads in the background.
    pub fn open(options: Options, size: (u16, u16)) -> Viewer {
        let ((wake, inbox), monitor) = (mpsc::channel(), Monitor::default());
        let (path, shared) = (options.path.clone(), monitor.clone());
        let mut lanes = Lanes::default();
        lanes.filter_text.clone_from(&options.filter);
        Viewer {
            opening: Some(Job::spawn(&wake, move |_| crate::load::open(&path, &shared))),
            loading: None,
            trace: None,
            timeline: Arc::default(),
            index: GroupIndex::default(),
            version: 0,
            next_refresh: Instant::now(),
            markers: FxHashMap::default(),
            overview: (0, Vec::new()),
            view: Viewport::new(Span::default(), 1),
            cursor: Time::MIN,
            is_untouched: true,
            is_partial: false,
            selection: Selection::None,
            drag_from: None,
            cells: CellCache::default(),
            panel: PanelState::default(),
            answers: Answers::default(),
            errand: None,
            export: None,
            chain: None,
            links: Vec::new(),
            history: Vec::new(),
            book: MarkBook::default(),
            prompt: None,
            overlay: None,
            status: None,
            is_warned_of_unsaved: false,
            requests: Vec::new(),
            failure: None,
            lanes,
            options,
            size,
            wake,
            inbox,
            monitor,
        }
    }

    /// Of opening and loading.
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    pub fn is_loading(&self) -> bool {
        self.opening.is_some() || self.loading.is_some()
    }

    pub(super) fn is_busy(&mut self) -> bool {
        self.is_loading()
            || self.errand.is_some()
            || self.export.is_some()
            || self.book.is_saving()
            || self.answers.all().iter().any(|query| query.is_working())
    }

    pub(super) fn selected(&self) -> Option<Span> {
        match self.selection {
            Selection::None => None,
            Selection::Growing(anchor) => Some(Span::new(anchor.min(self.cursor), anchor.max(self.cursor))),
            Selection::Fixed(span) => Some(span),
        }
    }

    /// What totals and lists are about. It does not change as a loading trace grows.
    pub(super) fn scope(&self) -> Span {
        self.selected().filter(|span| span.nanos() > 0).unwrap_or(Span::ALL)
    }

    pub(super) fn say(&mut self, text: impl Into<String>) {
        self.status = Some(Status { text: text.into(), is_error: false });
    }

    pub(super) fn complain(&mut self, text: impl Into<String>) {
        self.status = Some(Status { text: text.into(), is_error: true });
    }

    /// Waits until no background work is left.
    pub fn settle(&mut self) -> Result<(), String> {
        loop {
            self.update();
            if let Some(failure) = &self.failure {
                return Err(failure.clone());
            }
            if !self.is_busy() {
                return Ok(());
            }
            let _ = self.inbox.recv_timeout(Duration::from_millis(20));
        }
    }

    /// Does nothing before the trace is open.
    pub fn inspect(&self, look: impl FnOnce(&Trace, &Timeline)) {
        if let Some(trace) = &self.trace {
            look(trace, &self.timeline.read());
        }
    }

    /// How many times a lane's cells have been worked out.
    pub fn lane_queries(&self) -> u64 {
        self.cells.queries
    }

    /// What `y` last put on the clipboard.
    pub fn copied(&self) -> Option<&str> {
        self.requests
            .iter()
            .rev()
            .find_map(|request| if let Request::Copy(text) = request { Some(text.as_str()) } else { None })
    }
}

impl Drop for Viewer {
    /// Also on a panic, a save is finished and a half-written export is removed.
    fn drop(&mut self) {
        self.monitor.stop();
        self.export.take().into_iter().for_each(Job::cancel_and_wait);
        while self.book.is_saving() {
            self.book.collect(Duration::from_secs(1), &self.wake);
        }
    }
}

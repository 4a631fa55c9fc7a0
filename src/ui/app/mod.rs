//! The whole viewer: its documents, its panes, and which pane has the focus.
//!
//! A *document* is an open trace, and a *pane* is one view of it. A pane's *dock* holds its panels, of which one is
//! shown below the lanes. The *shell* holds what is outside the panes: the message line, and any open prompt or
//! overlay.
//!
//! A *feed* fills a document's timeline in the background. The *activity* is what a trace holds beside scheduling, such
//! as slices and counters.

mod input;
mod live;
mod pairing;

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

pub use live::LiveSource;
use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect, Size};
use runlane_model::timeline::Timeline;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::Time;
use runlane_trace::stream::Trace;

use super::commands::{self, CommandContext, sharing};
use super::document::{self, Document, Feed, Options};
use super::draw;
use super::jobs::{Jobs, LoopEvent};
use super::layout::{PaneLayout, ScreenLayout};
use super::pane::cells::CellInputs;
use super::pane::{Pane, PaneContext};
use super::panels::Dock;
use super::shell::{Modal, Overlay, OverlayPage, Shell, TerminalRequest};
use super::theme::Theme;

/// Input has paused after this long, which is longer than the gaps between the repeats of a held key.
const PAUSE: Duration = Duration::from_millis(350);

/// The viewer, apart from any terminal: events go in, and frames come out.
pub struct App {
    pub(super) documents: Vec<Document>,
    /// The panes from the top down, each with its own panels.
    pub(super) panes: Vec<(Pane, Dock)>,
    /// The index of the pane that gets the keys.
    pub(super) focus: usize,
    /// Set while the two panes compare two traces, or two marked ranges of one.
    pairing: Option<pairing::Pairing>,
    /// Set while the first document is of a recording that is under way.
    follower: Option<live::Follower>,
    pub(super) shell: Shell,
    pub(super) theme: Theme,
    pub(super) size: Size,
    pub(super) layout: ScreenLayout,
    pub(super) jobs: Jobs,
    pub(super) inbox: Receiver<LoopEvent>,
    /// An error that ends the viewer at once.
    pub(super) failure: Option<String>,
    /// When the last input came, or `None` once input has paused.
    last_input: Option<Instant>,
    /// The time under the mouse when its button went down.
    drag_from: Option<Time>,
}

impl App {
    /// Returns at once. The trace opens and loads in the background.
    pub fn open(options: Options, size: (u16, u16)) -> App {
        App::fed_by(document::whole_file(), options, size)
    }

    /// Like [`App::open`], but `feed` fills the timeline.
    pub fn fed_by(feed: Feed, options: Options, size: (u16, u16)) -> App {
        let mut app = App::empty(options.theme, size.into());
        app.add_document(Document::open(options, feed, &app.jobs));
        app
    }

    fn empty(theme: Theme, size: Size) -> App {
        let (wake, inbox) = mpsc::channel();
        App {
            follower: None,
            documents: Vec::new(),
            panes: Vec::new(),
            focus: 0,
            pairing: None,
            shell: Shell::default(),
            theme,
            size,
            layout: ScreenLayout::default(),
            jobs: Jobs::new(wake),
            inbox,
            failure: None,
            last_input: None,
            drag_from: None,
        }
    }

    /// Opens another trace, in a pane below.
    pub fn open_beside(&mut self, options: Options) {
        self.add_document(Document::open(options, document::whole_file(), &self.jobs));
    }

    fn add_document(&mut self, document: Document) {
        self.panes.push((Pane::new(self.documents.len(), &document.options.filter), Dock::default()));
        self.documents.push(document);
        self.fit_to_screen();
    }

    /// Calls `read` on the pane with this index, while its timeline is locked.
    pub(super) fn with_context<T>(&self, pane: usize, read: impl FnOnce(PaneContext) -> T) -> T {
        let (pane, _) = &self.panes[pane];
        let document = &self.documents[pane.document];
        read(PaneContext { document, timeline: &document.reader.timeline.read(), pane })
    }

    /// Lets `work` change the pane with this index, while its timeline is locked.
    fn with_command_context<T>(&mut self, pane: usize, work: impl FnOnce(&mut CommandContext) -> T) -> T {
        let (pane, dock) = &mut self.panes[pane];
        let document = &mut self.documents[pane.document];
        let timeline = Arc::clone(&document.reader.timeline);
        work(&mut CommandContext { timeline: &timeline.read(), document, pane, dock, shell: &mut self.shell })
    }

    /// Takes in background results, and starts the work that is now needed. It never waits for more than a moment.
    pub fn update(&mut self) {
        if let Err(failure) = self.try_update() {
            self.failure = Some(failure);
        }
    }

    fn try_update(&mut self) -> Result<(), String> {
        self.follow_recording()?;
        for document in &mut self.documents {
            document.update().map_err(|error| error.to_string())?;
        }
        if self.last_input.is_some_and(|time| time.elapsed() >= PAUSE) {
            self.last_input = None;
        }
        let has_paused = self.last_input.is_none();
        for pane in 0..self.panes.len() {
            self.with_command_context(pane, |cx| {
                if cx.pane.version != cx.document.reader.version {
                    let started = Instant::now();
                    cx.pane.refresh(cx.document, cx.timeline);
                    cx.document.postpone_refresh(started.elapsed());
                }
                cx.pane.follow_samples(cx.document, cx.timeline);
                cx.pane.follow_activity(cx.document, cx.timeline);
                cx.pane.look_for_findings(cx.document);
                commands::catch_up(cx)
            })?;
        }
        self.follow_pairing()?;
        // A panel is as high as its rows, so it takes in any new ones before the screen is divided.
        let area = self.panel_area();
        self.with_command_context(self.focus, |cx| {
            cx.with_dock(|dock, context| dock.panel_mut().update(context, area))
        });
        self.fit_to_screen();
        self.keep_lined_up();
        for (pane, _) in &mut self.panes {
            pane.update_lane_queries(&mut self.documents[pane.document], has_paused);
        }
        let area = self.panel_area();
        self.with_command_context(self.focus, |cx| {
            cx.with_dock(|dock, context| dock.panel_mut().update(context, area));
            commands::follow_panel(cx);
            if let (Some(Modal::Overlay(Overlay { page: OverlayPage::Info, .. })), Some(trace)) =
                (&cx.shell.modal, &cx.document.trace)
                && !cx.document.is_growing()
            {
                cx.document.activity_loader.count_contents(trace, &cx.document.reader);
            }
        });
        Ok(())
    }

    /// The panel's area within its margins.
    pub(super) fn panel_area(&self) -> Rect {
        self.layout.panel.inner(Margin::new(1, 0))
    }

    /// Lays the screen out again, and resizes the panes to match.
    fn fit_to_screen(&mut self) {
        let (mut layout, areas) = self.with_context(self.focus, |context| {
            let (_, dock) = &self.panes[self.focus];
            ScreenLayout::new(self.size, dock, context, self.panes.len())
        });
        let screen_height = usize::from(self.size.height) / self.panes.len();
        for (index, area) in areas.into_iter().enumerate() {
            let pane_layout =
                self.with_context(index, |context| PaneLayout::new(area, layout.inset, context));
            let (pane, _) = &mut self.panes[index];
            let document = &self.documents[pane.document];
            pane.resize(
                pane_layout.plot.width.into(),
                pane_layout.lanes.height.into(),
                screen_height,
                document,
            );
            layout.panes.push(pane_layout);
        }
        self.layout = layout;
    }

    /// Works out all that [`App::draw`] needs.
    pub(super) fn prepare(&mut self) {
        for (pane, _) in &mut self.panes {
            let document = &self.documents[pane.document];
            let timeline = &document.reader.timeline.read();
            pane.cells.update(&CellInputs {
                document,
                timeline,
                lanes: &pane.lanes,
                view: pane.view,
                theme: self.theme,
            });
        }
    }

    /// Returns where the text cursor is, if the user is typing.
    pub(super) fn draw(&self, buffer: &mut Buffer) -> Option<Position> {
        draw::screen(self, buffer)
    }

    /// The screen as it would be drawn now.
    pub fn frame(&mut self) -> Buffer {
        let mut buffer = Buffer::empty(Rect::from((Position::ORIGIN, self.size)));
        self.prepare();
        self.draw(&mut buffer);
        buffer
    }

    /// Whether something may change with no message to say so: progress, or the end of a pause.
    pub(super) fn needs_ticks(&self) -> bool {
        self.jobs.started() != self.jobs.ended()
            || self.documents.iter().any(Document::is_growing)
            || self.last_input.is_some() && self.panes.iter().any(|(pane, _)| pane.awaits_pause())
    }

    /// Waits until no background work is left.
    pub fn settle(&mut self) -> Result<(), String> {
        self.last_input = None;
        loop {
            let ended = self.jobs.ended();
            self.update();
            if let Some(failure) = &self.failure {
                return Err(failure.clone());
            }
            if self.jobs.started() == ended {
                return Ok(());
            }
            let _ = self.inbox.recv_timeout(Duration::from_millis(20));
        }
    }

    /// The progress of opening and loading the first document.
    pub fn monitor(&self) -> Monitor {
        self.documents[0].monitor.clone()
    }

    /// Calls `visit` on each trace that is open.
    pub fn inspect(&self, mut visit: impl FnMut(&Trace, &Timeline)) {
        for document in &self.documents {
            if let Some(trace) = &document.trace {
                visit(trace, &document.reader.timeline.read());
            }
        }
    }

    /// What the user is told on leaving, about changes of marks that were not saved.
    pub fn unsaved_mark_warnings(&self) -> Vec<String> {
        self.documents.iter().flat_map(sharing::unsaved_mark_warnings).collect()
    }

    /// How many times a lane's cells have been worked out.
    pub fn lane_queries(&self) -> u64 {
        self.panes.iter().map(|(pane, _)| pane.cells.queries).sum()
    }

    /// The file and line that `E` last asked an editor to open.
    pub fn edited(&self) -> Option<(&Path, u32)> {
        self.shell.requests.iter().rev().find_map(|request| {
            if let TerminalRequest::Edit(path, line) = request { Some((path.as_path(), *line)) } else { None }
        })
    }

    /// What `y` last put on the clipboard.
    pub fn copied(&self) -> Option<&str> {
        self.shell.requests.iter().rev().find_map(|request| {
            if let TerminalRequest::Copy(text) = request { Some(text.as_str()) } else { None }
        })
    }
}

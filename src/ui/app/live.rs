//! Follows a recording that is under way, by showing one *copy* of its last seconds after another, and at last its file.
//!
//! Each copy is a whole trace with threads of its own, so nothing that indexes one is valid in the next. A second,
//! unseen viewer loads the next copy, with its stacks, tracks and findings, and then the two change places.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use runlane_model::load;
use runlane_symbols::{SymbolSources, Symbolizer};
use runlane_trace::base::error::Error;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::Time;
use runlane_trace::stream::Trace;

use super::App;
use crate::ui::document::{self, Document, Options};
use crate::ui::pane::{Pane, Startup};

const MIN_REST: Duration = Duration::from_millis(250);
/// After loading a copy the viewer rests this many times as long, which leaves the CPUs to what is recorded.
const REST_FACTOR: u32 = 15;
/// How often a view that is paused, or is loading its next copy, looks whether anything is due.
const IDLE_POLL: Duration = Duration::from_secs(1);

/// A recording that is under way.
pub struct LiveSource {
    /// Opens a copy of the last seconds.
    pub open_recent: Arc<dyn Fn() -> Result<Trace, Error> + Send + Sync>,
    /// Returns once the recording has ended and its file is whole. Stopping the monitor ends the recording.
    pub record: Box<dyn FnOnce(&Monitor) + Send>,
}

pub(super) struct Follower {
    open_recent: Arc<dyn Fn() -> Result<Trace, Error> + Send + Sync>,
    /// All copies share it, so that each binary is read once.
    symbolizer: Arc<Symbolizer>,
    /// The unseen viewer, and when it began to load.
    next: Option<(Box<App>, Instant)>,
    rests_until: Instant,
    last_took: Duration,
    /// The time zero of the first copy, which the others keep.
    zero: Option<Time>,
}

impl App {
    /// Shows a recording while it is made. `options` has the path of its file.
    pub fn following(source: LiveSource, options: Options, size: (u16, u16)) -> App {
        let mut app = App::empty(options.theme, size.into());
        // A refresh must not wait for a server.
        let local =
            SymbolSources { debuginfod: Vec::new(), symbol_servers: Vec::new(), ..options.symbols.clone() };
        app.follower = Some(Follower {
            open_recent: source.open_recent,
            symbolizer: Arc::new(Symbolizer::new(local, &options.path)),
            next: None,
            rests_until: Instant::now() + MIN_REST,
            last_took: Duration::ZERO,
            zero: None,
        });
        let mut document = Document::unopened(Options { is_live: true, ..options }, &app.jobs);
        document.recording = Some(app.jobs.spawn(source.record));
        app.add_document(document);
        app
    }

    /// `None` unless a recording is followed. A load that ends wakes the viewer sooner.
    pub(in crate::ui) fn time_until_next_copy(&self) -> Option<Duration> {
        let rest = self.follower.as_ref()?.rests_until.saturating_duration_since(Instant::now());
        Some(if rest.is_zero() { IDLE_POLL } else { rest })
    }

    /// Starts to load the next copy or the finished file when that is due, and shows it when it is ready.
    pub(super) fn follow_recording(&mut self) -> Result<(), String> {
        let Some(mut follower) = self.follower.take() else { return Ok(()) };
        let has_ended = self.documents[0].has_recording_ended();
        // Until the first copy is shown there is nothing to pause on.
        if follower.zero.is_none() {
            self.panes[self.focus].0.startup = Startup::Loading { is_untouched: true };
        }
        let is_following = self.panes[self.focus].0.is_following();
        follower.next.take_if(|(next, _)| next.documents[0].options.is_live && (has_ended || !is_following));
        if follower.next.is_none() && (has_ended || is_following && Instant::now() >= follower.rests_until) {
            let next = self.unseen_viewer(&follower, has_ended);
            follower.next = Some((Box::new(next), Instant::now()));
        }
        // A prompt or a comparison refers to what is on the screen.
        let may_change = self.shell.modal.is_none() && self.pairing.is_none();
        if let Some((mut next, started)) = follower.next.take() {
            let ended_jobs = next.jobs.ended();
            let updated = next.try_update();
            if has_ended {
                updated?;
                if may_change && !next.documents[0].is_growing() {
                    self.change_places_with(*next);
                    return Ok(());
                }
                follower.next = Some((next, started));
            } else if updated.is_ok() && next.jobs.started() != ended_jobs {
                follower.next = Some((next, started));
            } else {
                // One slow load, as of a new program's symbols, says little of the next.
                let took = started.elapsed();
                follower.rests_until =
                    Instant::now() + (took.min(follower.last_took) * REST_FACTOR).max(MIN_REST);
                follower.last_took = took;
                // The next copy makes up for one that failed, or that has nothing in it yet.
                if updated.is_ok() && may_change && next.with_context(0, |cx| !cx.timeline.threads.is_empty())
                {
                    follower.zero = Some(next.with_context(0, |cx| cx.timeline.clock.zero));
                    self.change_places_with(*next);
                }
            }
        }
        self.follower = Some(follower);
        Ok(())
    }

    /// A viewer that is arranged like this one, and loads the finished file if `has_ended`, or else a copy.
    fn unseen_viewer(&self, follower: &Follower, has_ended: bool) -> App {
        let mut next = App::empty(self.theme, self.size);
        next.jobs.wake = self.jobs.wake.clone();
        let options = Options { is_live: !has_ended, ..self.documents[0].options.clone() };
        let mut document = Document::unopened(options, &next.jobs);
        if has_ended {
            let path: PathBuf = document.options.path.clone();
            document.start_opening(move |monitor| load::open(&path, monitor), document::whole_file());
        } else {
            let (open_recent, zero) = (Arc::clone(&follower.open_recent), follower.zero);
            document.stacks.symbolizer = Arc::clone(&follower.symbolizer);
            let feed: document::Feed = Box::new(move |trace, timeline, monitor| {
                load::load_into(trace, timeline, monitor)?;
                let clock = &mut timeline.write().clock;
                clock.zero = zero.unwrap_or(clock.zero);
                Ok(())
            });
            document.start_opening(move |_| open_recent(), feed);
        }
        next.documents.push(document);
        for (pane, dock) in &self.panes {
            let mut fresh = Pane::new(0, "");
            fresh.lanes.arrangement = pane.lanes.arrangement.for_another_trace();
            next.panes.push((fresh, dock.emptied()));
        }
        next.focus = self.focus;
        next.fit_to_screen();
        next
    }

    fn change_places_with(&mut self, mut next: App) {
        let old = &mut self.documents[0];
        let new = &mut next.documents[0];
        new.succeed(old);
        let (old_timeline, timeline) = (old.reader.timeline.read(), new.reader.timeline.read());
        // The user may have split the screen, or joined it, since the load began.
        next.panes.truncate(self.panes.len());
        for ((fresh, fresh_dock), (pane, dock)) in next.panes.iter_mut().zip(&self.panes) {
            fresh.take_over(pane, &old_timeline, &timeline);
            if fresh_dock.panel().title() != dock.panel().title() {
                *fresh_dock = dock.emptied();
            }
        }
        drop((old_timeline, timeline));
        self.focus = self.focus.min(next.panes.len() - 1);
        std::mem::swap(&mut self.documents, &mut next.documents);
        std::mem::swap(&mut self.panes, &mut next.panes);
        std::mem::swap(&mut self.jobs, &mut next.jobs);
        self.fit_to_screen();
    }
}

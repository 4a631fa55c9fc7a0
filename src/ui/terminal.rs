//! The real terminal: taking it over, the event loop, and giving it back on every way out.

use std::io::{self, BufWriter, Stdout, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use base64::Engine;
use crossterm::event::{
    self, DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture, Event,
    KeyCode, MouseEventKind,
};
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use ratatui::backend::CrosstermBackend;
use runlane_trace::os::signals;

use super::app::App;
use super::document::Document;
use super::editor;
use super::jobs::LoopEvent;
use super::shell::TerminalRequest;

/// A file that is no trace is usually refused within this, so the screen need not flash for it.
const OPENING_GRACE: Duration = Duration::from_millis(15);
/// How often progress is drawn. With no work under way the loop sleeps until something happens.
const TICK: Duration = Duration::from_millis(50);

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

fn take_over() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    IS_TAKEN.store(true, Ordering::SeqCst);
    execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All), EnableMouseCapture)?;
    // The old Windows console has no bracketed paste.
    let _ = execute!(io::stdout(), EnableBracketedPaste);
    Ok(())
}

/// The terminal may be gone, so each step is tried whatever became of the last.
fn give_back() {
    if IS_TAKEN.swap(false, Ordering::SeqCst) {
        let _ = execute!(io::stdout(), DisableBracketedPaste);
        let _ = execute!(io::stdout(), DisableMouseCapture, LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}

/// Also returns what to tell the user about changes that could not be saved.
pub fn run(open: impl FnOnce((u16, u16)) -> App) -> (Result<(), String>, Vec<String>) {
    let mut app = open(terminal::size().unwrap_or((80, 24)));
    let opening = app.documents.iter_mut().try_for_each(|document| document.collect_opening(OPENING_GRACE));
    app.failure = opening.err().map(|error| error.to_string());
    let outcome = if app.failure.is_none() {
        listen(&app.jobs.wake).and_then(|go_on| event_loop(&mut app, &go_on))
    } else {
        Ok(())
    };
    give_back();
    app.documents.iter_mut().for_each(Document::close);
    let outcome =
        app.failure.take().map_or(outcome.map_err(|error| format!("the terminal failed: {error}")), Err);
    (outcome, app.parting_words())
}

/// After such a key no more input is read until it has been handled, or the editor would lose keys to us.
fn may_start_an_editor(event: &Event) -> bool {
    matches!(event, Event::Key(key) if matches!(key.code, KeyCode::Char('E') | KeyCode::Enter))
}

/// Returns what lets the reading go on after such a key.
fn listen(wake: &Sender<LoopEvent>) -> io::Result<Sender<()>> {
    let [on_end, on_suspend, on_panic] = [(); 3].map(|()| wake.clone());
    signals::on_termination(move || drop(on_end.send(LoopEvent::Terminate)))?;
    signals::on_suspend(move || drop(on_suspend.send(LoopEvent::Suspend)))?;
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        give_back();
        report(panic);
        let _ = on_panic.send(LoopEvent::Terminate);
    }));
    take_over()?;
    let on_input = wake.clone();
    let (go_on, is_handled) = mpsc::channel();
    thread::spawn(move || {
        while let Ok(event) = event::read() {
            let is_idle_motion = matches!(event, Event::Mouse(mouse) if mouse.kind == MouseEventKind::Moved);
            let waits = may_start_an_editor(&event);
            if !is_idle_motion && on_input.send(LoopEvent::Input(event)).is_err()
                || waits && is_handled.recv().is_err()
            {
                return;
            }
        }
        let _ = on_input.send(LoopEvent::Terminate);
    });
    Ok(go_on)
}

type Screen = ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>;

/// One that takes the terminal to be blank.
fn new_screen() -> io::Result<Screen> {
    ratatui::Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(256 << 10, io::stdout())))
}

fn event_loop(app: &mut App, go_on: &Sender<()>) -> io::Result<()> {
    // Dropping a screen prints to standard error if the terminal is gone, which would panic.
    let mut screen = std::mem::ManuallyDrop::new(new_screen()?);
    // Getting the timeline from the loader may take a time slice, so it is held from a key until its frame.
    let timelines: Vec<_> =
        app.documents.iter().map(|document| Arc::clone(&document.reader.timeline)).collect();
    let hold_all = || timelines.iter().map(|timeline| timeline.read()).collect::<Vec<_>>();
    let mut hold = hold_all();
    loop {
        screen.autoresize()?;
        app.size = screen.get_frame().area().as_size();
        app.update();
        if app.failure.is_some() || !IS_TAKEN.load(Ordering::SeqCst) {
            return if app.failure.is_some() {
                Ok(())
            } else {
                Err(io::Error::other("a background thread failed"))
            };
        }
        app.prepare();
        screen.draw(|frame| {
            app.draw(frame.buffer_mut()).into_iter().for_each(|cursor| frame.set_cursor_position(cursor));
            drop(hold);
        })?;

        // All that is queued is handled before the next frame, so a slow link never falls behind the keys.
        let mut next =
            if app.needs_ticks() { app.inbox.recv_timeout(TICK).ok() } else { app.inbox.recv().ok() };
        hold = hold_all();
        let mut holds_input = false;
        while let Some(message) = next {
            match message {
                LoopEvent::Input(event) => {
                    holds_input |= may_start_an_editor(&event);
                    app.handle(&event)
                }
                LoopEvent::Suspend => app.shell.requests.push(TerminalRequest::Suspend),
                LoopEvent::Terminate => app.shell.requests.push(TerminalRequest::Quit),
                LoopEvent::JobDone => {}
            }
            // The next key may build on this one's answer.
            let (pane, dock) = &app.panes[app.focus];
            if pane.trail.search.is_some()
                || pane.tour.awaited.is_some()
                || pane.finder.awaited.is_some()
                || !dock.is_closed()
            {
                app.update();
            }
            next = app.inbox.try_recv().ok().filter(|_| !app.shell.requests.contains(&TerminalRequest::Quit));
        }
        for request in std::mem::take(&mut app.shell.requests) {
            match request {
                TerminalRequest::Quit => return Ok(()),
                TerminalRequest::Copy(text) => {
                    write!(
                        io::stdout(),
                        "\x1b]52;c;{}\x07",
                        base64::engine::general_purpose::STANDARD.encode(text)
                    )?;
                    io::stdout().flush()?;
                }
                TerminalRequest::Suspend | TerminalRequest::Redraw | TerminalRequest::Edit(..) => {
                    if request == TerminalRequest::Suspend {
                        give_back();
                        signals::suspend()?;
                        take_over()?;
                    } else if let TerminalRequest::Edit(path, line) = &request {
                        give_back();
                        editor::open(path, *line).unwrap_or_else(|reason| app.shell.say_error(reason));
                        take_over()?;
                    }
                    execute!(io::stdout(), Clear(ClearType::All))?;
                    *screen = new_screen()?;
                }
            }
        }
        if holds_input {
            let _ = go_on.send(());
        }
    }
}

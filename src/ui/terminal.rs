//! The real terminal: taking it over, the event loop, and giving it back on every way out.
//!
//! The event loop sleeps when nothing is under way, and handles all queued input before it draws.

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

/// Whether the terminal is in raw mode and on its alternate screen.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

fn take_over() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    IS_TAKEN.store(true, Ordering::SeqCst);
    execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All), EnableMouseCapture)?;
    // The old Windows console has no bracketed paste.
    let _ = execute!(io::stdout(), EnableBracketedPaste);
    Ok(())
}

/// Restores the terminal. It may be gone, so each step is tried even if the last one failed.
fn give_back() {
    let was_taken = IS_TAKEN.swap(false, Ordering::SeqCst);
    if was_taken {
        let _ = execute!(io::stdout(), DisableBracketedPaste);
        let _ = execute!(io::stdout(), DisableMouseCapture, LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}

/// Runs the viewer that `open` makes for the terminal's size, until the user quits.
///
/// Returns how it ended, and what to tell the user about marks that could not be saved.
pub fn run(open: impl FnOnce((u16, u16)) -> App) -> (Result<(), String>, Vec<String>) {
    let mut app = open(terminal::size().unwrap_or((80, 24)));
    let opening = app.documents.iter_mut().try_for_each(|document| document.collect_opening(OPENING_GRACE));
    app.failure = opening.err().map(|error| error.to_string());
    let outcome = if app.failure.is_none() {
        listen(&app.jobs.wake).and_then(|resume_input| event_loop(&mut app, &resume_input))
    } else {
        Ok(())
    };
    give_back();
    app.documents.iter_mut().for_each(Document::close);
    let outcome = match app.failure.take() {
        Some(failure) => Err(failure),
        None => outcome.map_err(|error| format!("the terminal failed: {error}")),
    };
    (outcome, app.unsaved_mark_warnings())
}

/// Whether the key may start an editor. After such a key no more input is read until it has been handled, or the viewer
/// would take the editor's keys.
fn may_start_an_editor(event: &Event) -> bool {
    matches!(event, Event::Key(key) if matches!(key.code, KeyCode::Char('E') | KeyCode::Enter))
}

/// Takes the terminal over, and forwards its input, signals and panics to `wake`.
///
/// Returns the channel that resumes the reading of input after a key that may start an editor.
fn listen(wake: &Sender<LoopEvent>) -> io::Result<Sender<()>> {
    let [on_end, on_suspend, on_panic] = [(); 3].map(|()| wake.clone());
    signals::on_termination(move || drop(on_end.send(LoopEvent::Terminate)))?;
    signals::on_suspend(move || drop(on_suspend.send(LoopEvent::Suspend)))?;
    let default_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        give_back();
        default_hook(panic);
        let _ = on_panic.send(LoopEvent::Terminate);
    }));
    take_over()?;
    let on_input = wake.clone();
    let (resume_input, is_handled) = mpsc::channel();
    thread::spawn(move || {
        while let Ok(event) = event::read() {
            let is_idle_motion = matches!(event, Event::Mouse(mouse) if mouse.kind == MouseEventKind::Moved);
            let must_wait = may_start_an_editor(&event);
            if !is_idle_motion && on_input.send(LoopEvent::Input(event)).is_err() {
                return;
            }
            if must_wait && is_handled.recv().is_err() {
                return;
            }
        }
        let _ = on_input.send(LoopEvent::Terminate);
    });
    Ok(resume_input)
}

type Screen = ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>;

/// A screen that assumes a blank terminal, so that its first frame draws everything.
fn new_screen() -> io::Result<Screen> {
    const BUFFER_BYTES: usize = 256 << 10;
    ratatui::Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(BUFFER_BYTES, io::stdout())))
}

/// Blanks the terminal, so that the next frame draws everything.
fn clear(screen: &mut Screen) -> io::Result<()> {
    execute!(io::stdout(), Clear(ClearType::All))?;
    *screen = new_screen()?;
    Ok(())
}

/// Sends the OSC 52 escape sequence.
fn copy_to_clipboard(text: &str) -> io::Result<()> {
    write!(io::stdout(), "\x1b]52;c;{}\x07", base64::engine::general_purpose::STANDARD.encode(text))?;
    io::stdout().flush()
}

fn event_loop(app: &mut App, resume_input: &Sender<()>) -> io::Result<()> {
    // The screen is never dropped: if the terminal is gone, dropping it prints to standard error, which would panic.
    let mut screen = std::mem::ManuallyDrop::new(new_screen()?);
    // The timelines' read locks are held from a key until its frame is drawn, since each wait for the thread that
    // loads the trace to release its write lock may take a scheduler time slice.
    let timelines: Vec<_> =
        app.documents.iter().map(|document| Arc::clone(&document.reader.timeline)).collect();
    let lock_timelines = || timelines.iter().map(|timeline| timeline.read()).collect::<Vec<_>>();
    let mut locks = lock_timelines();
    loop {
        screen.autoresize()?;
        app.size = screen.get_frame().area().as_size();
        app.update();
        if app.failure.is_some() {
            return Ok(());
        }
        // The panic hook gives the terminal back.
        if !IS_TAKEN.load(Ordering::SeqCst) {
            return Err(io::Error::other("a background thread failed"));
        }
        app.prepare();
        screen.draw(|frame| {
            if let Some(cursor) = app.draw(frame.buffer_mut()) {
                frame.set_cursor_position(cursor);
            }
            drop(locks);
        })?;

        // All that is queued is handled before the next frame, so a slow link never falls behind the keys.
        let timeout = if app.needs_ticks() { Some(TICK) } else { app.time_until_next_copy() };
        let mut next = match timeout {
            Some(timeout) => app.inbox.recv_timeout(timeout).ok(),
            None => app.inbox.recv().ok(),
        };
        locks = lock_timelines();
        let mut is_input_paused = false;
        while let Some(message) = next {
            match message {
                LoopEvent::Input(event) => {
                    is_input_paused |= may_start_an_editor(&event);
                    app.handle(&event)
                }
                LoopEvent::Suspend => app.shell.requests.push(TerminalRequest::Suspend),
                LoopEvent::Terminate => app.shell.requests.push(TerminalRequest::Quit),
                LoopEvent::JobDone => {}
            }
            // While the user awaits the result of a search, or a panel is open, background results are
            // taken in between queued keys, since the next key may depend on those results.
            let (pane, dock) = &app.panes[app.focus];
            if pane.trail.search.is_some()
                || pane.tour.awaited.is_some()
                || pane.finder.awaited.is_some()
                || !dock.is_closed()
            {
                app.update();
            }
            if app.shell.requests.contains(&TerminalRequest::Quit) {
                break;
            }
            next = app.inbox.try_recv().ok();
        }
        for request in std::mem::take(&mut app.shell.requests) {
            match request {
                TerminalRequest::Quit => return Ok(()),
                TerminalRequest::Copy(text) => copy_to_clipboard(&text)?,
                TerminalRequest::Redraw => clear(&mut screen)?,
                TerminalRequest::Suspend => {
                    give_back();
                    signals::suspend()?;
                    take_over()?;
                    clear(&mut screen)?;
                }
                TerminalRequest::Edit(path, line) => {
                    give_back();
                    if let Err(reason) = editor::open(&path, line) {
                        app.shell.say_error(reason);
                    }
                    take_over()?;
                    clear(&mut screen)?;
                }
            }
        }
        if is_input_paused {
            let _ = resume_input.send(());
        }
    }
}

//! The viewer's figures: frames in memory, and the real program on a pseudo-terminal.

use std::path::Path;
use std::time::{Duration, Instant};

use crossterm::event::Event;
use runlane::ui::{App, Options, SnapshotFormat, Theme, parse_keys};

use crate::pty::Pty;
use crate::{RUNLANE, milliseconds, percentile};

const ZOOMS: usize = 26;

/// The 99th percentile of a key and its frame while panning, at the zoom where that is worst.
/// It is measured after each of these keys.
pub fn frames(path: &Path, starts: [&str; 2]) -> [f64; 2] {
    frames_of(App::open(Options::new(path), (200, 60)), starts, 0)
}

/// The same once the blocks of each pan have been read back. The search for findings is stopped as soon as it has
/// begun, and the trace must be large enough for that.
pub fn cached_frames(path: &Path, starts: [&str; 2]) -> [f64; 2] {
    let mut viewer = App::open(Options::new(path), (200, 60));
    loop {
        viewer.update();
        let screen = SnapshotFormat::Text.render(&viewer.frame(), Theme::default());
        if screen.contains("search for findings was stopped") {
            // Pages may be given back in the midst of the first round.
            return frames_of(viewer, starts, 2);
        } else if screen.contains("/cell") {
            parse_keys("Esc").into_iter().for_each(|key| viewer.handle(&Event::Key(key)));
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn frames_of(mut viewer: App, starts: [&str; 2], untimed_rounds: usize) -> [f64; 2] {
    starts.map(|start| {
        viewer.press("Esc").unwrap();
        viewer.press(start).unwrap();
        let at_zoom = |_| {
            viewer.press("w").unwrap();
            let mut frame = |key| {
                viewer.handle(&Event::Key(key));
                viewer.update();
                viewer.frame()
            };
            let round = "d ".repeat(5) + &"a ".repeat(5);
            parse_keys(&round.repeat(untimed_rounds)).into_iter().for_each(|key| drop(frame(key)));
            let keys = parse_keys(&round.repeat(10));
            percentile(keys.into_iter().map(|key| milliseconds(|| frame(key))).collect(), 99)
        };
        percentile((0..ZOOMS).map(at_zoom).collect(), 100)
    })
}

pub struct Terminal {
    pub first_frame: f64,
    pub slowest_key: f64,
    pub pan_bytes: usize,
    pub idle_bytes: usize,
    pub idle_cpu: u64,
}

/// The bytes that come before the program falls silent.
fn response(pty: &mut Pty, keys: &str, silence: Duration) -> usize {
    let before = pty.output.len();
    pty.send(keys);
    while pty.receive(silence) {}
    pty.output.len() - before
}

fn cpu_milliseconds(pty: &Pty) -> u64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pty.child.process_id().unwrap())).unwrap();
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap() * 10).sum()
}

pub fn on_a_terminal(path: &Path) -> Terminal {
    crate::large::empty_the_cache();
    let started = Instant::now();
    let mut pty =
        Pty::spawn(&[RUNLANE, path.canonicalize().unwrap().to_str().unwrap()], Path::new("."), (160, 45));
    pty.expect("", "q quit");
    let first_frame = started.elapsed().as_secs_f64() * 1000.0;
    let mut slowest_key = 0.0_f64;
    while !pty.screen().contains("/cell") {
        assert!(started.elapsed().as_secs() < 150, "it never loaded:\n{}", pty.screen());
        slowest_key = slowest_key.max(milliseconds(|| pty.expect(":", " Go to ")));
        slowest_key = slowest_key.max(milliseconds(|| {
            pty.send("0s\r");
            pty.wait_until("the prompt to close", |pty| !pty.screen().contains(" Go to "));
        }));
        std::thread::sleep(Duration::from_millis(20));
        while pty.receive(Duration::ZERO) {}
    }
    response(&mut pty, ":100ms\r", Duration::from_millis(500));
    let silence = Duration::from_millis(40);
    let pan = |_| {
        [response(&mut pty, "w", silence), response(&mut pty, "d", silence), response(&mut pty, "d", silence)]
            [1..]
            .iter()
            .copied()
            .max()
    };
    let pan_bytes = (0..ZOOMS).filter_map(pan).max().unwrap();
    // The last key has one more frame to come, in which quiet threads fold.
    response(&mut pty, "", Duration::from_secs(1));
    let cpu = cpu_milliseconds(&pty);
    let idle_bytes = response(&mut pty, "", Duration::from_secs(2));
    Terminal { first_frame, slowest_key, pan_bytes, idle_bytes, idle_cpu: cpu_milliseconds(&pty) - cpu }
}

//! Two panes, two documents, and a document that keeps growing.

use std::sync::mpsc;

use crossterm::event::Event as Input;
use runlane::ui::{App, Feed, Options, parse_keys};
use runlane::{ContextSwitch, Trace};
use runlane_model::timeline::{Builder, Setup};
use runlane_trace::event::Event;

use crate::harness::{File, expect, screen};
use crate::support::perfetto;
use crate::support::samples::ping_pong;
use crate::support::script::Leaves::{Asleep, Preempted};
use crate::support::script::Script;

#[test]
fn two_panes_on_one_document_move_apart_and_share_its_marks() {
    let file = File::demo();
    let mut viewer = file.viewer((120, 50));
    let shown = expect(&mut viewer, "| / audio Enter ! m here Enter", &["audio 199 is ready"]);
    assert_eq!((shown.matches("/cell").count(), shown.matches("◆1 here").count()), (2, 2), "{shown}");
    expect(&mut viewer, "\\ / convoy Enter", &["filter: convoy", "╭ audio"]);
    assert_eq!(expect(&mut viewer, "|", &["filter: convoy"]).matches("/cell").count(), 1);
}

#[test]
fn two_documents_each_keep_their_own_panels_and_marks() {
    let demo = File::demo();
    let other = File::new(perfetto::write(&ping_pong(50), false));
    let mut viewer = demo.viewer((120, 50));
    viewer.open_beside(Options::new(&other.path));
    expect(&mut viewer, "m first Enter Tab", &["hog", "pong", "63 threads in the whole trace"]);
    expect(&mut viewer, "\\ m second Enter Tab", &["2 threads in the whole trace"]);
    assert_eq!([demo.mark_texts(), other.mark_texts()], [["first"], ["second"]]);
}

/// Gives the timeline as many more of the trace's switches as it is told to, until nobody can tell it.
fn drip(counts: mpsc::Receiver<usize>) -> Feed {
    Box::new(move |trace: &Trace, timeline, _| {
        let mut switches = Vec::new();
        let mut stream = trace.stream();
        stream.on::<ContextSwitch>(|&switch| switches.push(Event::Switch(switch)));
        stream.process()?;
        let mut builder = Builder::new(Setup { cpus: 1, ..Setup::default() }, &mut timeline.write());
        let mut rest = &switches[..];
        for count in counts {
            builder.apply(&mut timeline.write(), rest.split_off(..count).unwrap());
        }
        builder.finish(&mut timeline.write());
        Ok(())
    })
}

/// `App::press` would wait for the document to end.
#[track_caller]
fn press_and_await(viewer: &mut App, keys: &str, wanted: &str) {
    parse_keys(keys).into_iter().for_each(|key| viewer.handle(&Input::Key(key)));
    let started = std::time::Instant::now();
    while !screen(viewer).contains(wanted) {
        assert!(started.elapsed().as_secs() < 60, "there is no {wanted:?} in\n{}", screen(viewer));
        viewer.update();
        std::thread::yield_now();
    }
}

#[test]
fn a_document_that_keeps_growing_answers_for_what_it_has() {
    // Thread 1 is preempted for 2 ms, then for 4 ms, in four switches each time.
    let round = |script: Script, round: u64| {
        let at = 1_000_000 * round;
        let micros = 200_000 * round;
        script
            .switch(at, 0, 0, Preempted, 1)
            .switch(at + 10, 0, 1, Preempted, 2)
            .switch(at + 10 + micros, 0, 2, Asleep, 1)
            .switch(at + 20 + micros, 0, 1, Asleep, 0)
    };
    let file = File::new(perfetto::write(&(1..=2).fold(Script::new(1), round), false));
    let (more, counts) = mpsc::channel();
    let mut viewer = App::fed_by(drip(counts), Options::new(&file.path), (120, 30));
    more.send(4).unwrap();
    press_and_await(&mut viewer, "Tab Tab", "thread 2 ran 200 ms");
    more.send(4).unwrap();
    press_and_await(&mut viewer, "", "thread 2 ran 400 ms");
    press_and_await(&mut viewer, "Esc t", "run queue");
    drop(more);
    expect(&mut viewer, "!", &["thread 1 is ready for 400 ms", "/cell"]);
}

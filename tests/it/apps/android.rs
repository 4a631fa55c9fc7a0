//! Android's frames, starts and locks, in stories told as a systrace. Thread 10 is an app's UI thread, on CPU 0, and
//! thread 11 its render thread or another, on CPU 1. Times are in microseconds.

use crate::harness::{File, expect, lane};
use crate::support::script::{Leaves, Script};
use crate::support::text;
use crate::support::tracks::marked;

const PERIOD: u64 = 16_667;

fn app() -> Script {
    Script::new(2).named(10, "com.shop").named(11, "RenderThread")
}

fn systrace(script: &Script) -> File {
    File::new(text::write(script, text::Style::Keyed))
}

/// Twenty frames, three periods apart. `slow` gives each frame's time in `bindRow`, and its time on the render thread.
fn frames(slow: impl Fn(u64) -> (u64, u64)) -> File {
    let mut script = app();
    for number in 0..20 {
        let from = 1000 + number * 3 * PERIOD;
        let (binding, rendering) = slow(number);
        let bound = from + 1000 + binding;
        script = script.run(from - 10, bound + 600, 0, 10, Leaves::Asleep).wake(bound + 100, 0, 10, 11);
        script = script.run(bound + 150, bound + 300 + rendering, 1, 11, Leaves::Asleep);
        let markers = [
            (from, 10, "B|10|Choreographer#doFrame"),
            (from + 1000, 10, &*format!("B|10|bindRow {number}")),
            (bound, 10, "E"),
            (bound + 200, 11, "B|10|DrawFrame"),
            (bound + 500, 10, "E"),
            (bound + 200 + rendering, 11, "E"),
        ];
        script = marked(script, &markers);
    }
    systrace(&script)
}

#[test]
fn missed_frames_are_grouped_by_cause_and_followed_to_the_render_thread() {
    let file = frames(|number| match number {
        3 | 7 | 8 => (30_000, 2000),
        12 => (2000, 25_000),
        _ => (2000, 2000),
    });
    // The frames take 33.2 ms, three times, and 28.2 ms.
    file.assert_first(
        "compute",
        &[
            "4 of 20 frames",
            "deadline of 16.7 ms",
            "up to 33.2 ms",
            "3 of them were held up for 49.6 ms",
            "'bindRow 3'",
        ],
    );
    let second = file.findings("")[1]["summary"].as_str().unwrap().to_owned();
    assert!(second.contains("One of them was held up for 11.5 ms while RenderThread 11 ran"), "{second}");

    let viewer = &mut file.viewer((120, 30));
    let shown = expect(viewer, "0 Home", &[]);
    assert_eq!(
        lane(&shown, "▾ slices").split(|glyph| glyph != '!').filter(|run| !run.is_empty()).count(),
        4,
        "{shown}"
    );
    expect(viewer, ")", &["Missed frame 1 of 4", "! missed Choreographer#doFrame"]);
    expect(viewer, ") ) )", &["Missed frame 4 of 4. The frame took 28.2 ms"]);
    expect(viewer, ")", &["No later frame"]);
    expect(viewer, "(", &["Missed frame 3 of 4"]);
}

#[test]
fn frames_in_time_are_no_finding() {
    let file = frames(|_| (6000, 8000));
    assert!(file.findings("").is_empty());
    assert!(file.ok("explain trace", &[]).starts_with("All 20 frames of com.shop 10 met their deadlines"));
}

/// The UI thread runs from 1 to 100 ms, with these markers from 2 ms on, while thread 11 records a launch around that.
fn start(steps: &[(u64, u32, &str)]) -> File {
    let script = app().run(1000, 100_000, 0, 10, Leaves::Asleep).run(100, 101_000, 1, 11, Leaves::Asleep);
    let launch = [(1500, 11, "S|1|launching: com.shop|0"), (99_500, 11, "F|1|launching: com.shop|0")];
    systrace(&marked(marked(script, &launch), steps))
}

#[test]
fn a_start_is_cold_warm_or_hot_by_its_steps() {
    let resume = [(60_000, 10, "B|10|activityResume"), (70_000, 10, "E")];
    for (first, warmth) in [("bindApplication", "cold"), ("activityStart", "warm"), ("onNewIntent", "hot")] {
        let first = [(2000, 10, &*format!("B|10|{first}")), (59_000, 10, "E")];
        start(&[first, resume].concat())
            .assert_first("compute", &[&format!("The {warmth} start of com.shop took 98.0 ms")]);
    }
}

#[test]
fn the_runtimes_slices_name_class_loading_and_garbage_collection() {
    for (name, cause) in [
        ("VerifyClass com.shop.Cart", "class_loading"),
        ("Lcom/shop/Cart;", "class_loading"),
        ("Alloc concurrent copying GC", "gc"),
        ("Load the GC", "compute"),
    ] {
        let steps = [
            (2000, 10, "B|10|bindApplication"),
            (3000, 10, &*format!("B|10|{name}")),
            (83_000, 10, "E"),
            (84_000, 10, "E"),
        ];
        let file = start(&steps);
        file.assert_first(cause, &["within 'bindApplication'"]);
        assert_eq!(
            file.json("explain trace")["subjects"][0]["slices"][0],
            serde_json::json!({"name": name, "duration_ns": 80_000_000})
        );
    }
}

#[test]
fn contention_for_a_monitor_names_its_owner_and_both_methods() {
    let script = app().named(11, "sync").run(1000, 3000, 0, 10, Leaves::Asleep).run(
        100,
        95_000,
        1,
        11,
        Leaves::Asleep,
    );
    let script = script.wake(90_000, 1, 11, 10).run(90_050, 94_000, 0, 10, Leaves::Asleep);
    let contention = "B|10|monitor contention with owner sync (11) at void com.shop.Store.save(int)(Store.java:80) waiters=0 \
        blocking from java.lang.String com.shop.Store.load()(Store.java:41)";
    let markers = [(1500, 10, "B|10|onClick"), (2900, 10, contention), (90_100, 10, "E"), (93_000, 10, "E")];
    let words = "in Store.load (Store.java:41) for a monitor held by sync 11 in Store.save (Store.java:80)";
    systrace(&marked(script, &markers)).assert_first("lock", &[words]);
}

#[test]
fn an_anr_is_a_hang_of_the_apps_main_thread() {
    let script = app().run(1000, 7_000_000, 0, 10, Leaves::Asleep).run(100, 7_000_000, 1, 11, Leaves::Asleep);
    let markers = [
        (2000, 10, "B|10|sortRows"),
        (6_000_000, 11, "C|1|ErrorId:com.shop 10#5c1f|1"),
        (6_900_000, 10, "E"),
    ];
    let file = systrace(&marked(script, &markers));
    file.assert_first("compute", &["not responding", "For 5.00 s", "'sortRows'"]);
    assert_eq!(file.json("explain trace")["subjects"][0]["kind"], "hang");
}

#[test]
fn a_long_name_leaves_its_duration_in_details() {
    let name = format!("B|10|inflate {}", "com.shop.widget.Row ".repeat(20));
    let file = start(&[(2000, 10, &name), (44_000, 10, "E")]);
    expect(&mut file.viewer((80, 24)), "* inflate Enter Esc", &["takes 42.0 ms"]);
}

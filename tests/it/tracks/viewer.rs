//! Tracks in the lanes, in their panels and in the search.

use runlane::ui::App;

use crate::harness::{File, expect, lane, screen, seeds, shared};
use crate::support::samples::ping_pong;
use crate::support::tracks::{everywhere, kernel_text, markers, windows};
use crate::support::{perfetto, stacks};

const SIZE: (u16, u16) = (150, 45);

fn viewer_of(bytes: Vec<u8>) -> (File, App) {
    let file = File::new(bytes);
    let viewer = file.viewer(SIZE);
    (file, viewer)
}

#[test]
fn a_trace_without_tracks_offers_none() {
    let (_file, mut viewer) = viewer_of(perfetto::write(&ping_pong(5), false));
    let shown = screen(&mut viewer).to_lowercase();
    assert!(
        ["slices", "counters", "interrupts", "disk", "events", "search"]
            .iter()
            .all(|word| !shown.contains(word)),
        "{shown}"
    );
    expect(&mut viewer, "T", &["The trace has no slices"]);
}

#[test]
fn slices_come_folded_and_choosing_one_selects_its_time() {
    let (_file, mut viewer) = viewer_of(perfetto::write(&markers(), false));
    let folded = screen(&mut viewer);
    assert!(lane(&folded, "▸ slices").contains("request") && !folded.contains("parse"), "{folded}");
    expect(&mut viewer, "T", &["Slices in the whole trace", "2 390 µs 370 µs 10.0 µs 380 µs 380 µs"]);
    expect(
        &mut viewer,
        "↓ Enter",
        &[
            "380 µs selected",
            "request on server 10 takes 380 µs",
            "running 160 µs · ready 20.0 µs · waiting 200 µs",
        ],
    );
}

#[test]
fn panels_answer_as_the_subcommands_do() {
    let (file, mut viewer) = viewer_of(kernel_text());
    let words = |line: &str| line.replace(['▾', '▌'], "").split_whitespace().collect::<Vec<_>>().join(" ");
    viewer.press("Home T").unwrap();
    for command in [
        "slices trace --by name",
        "counters trace",
        "interrupts trace --by source",
        "disk trace",
        "events trace",
    ] {
        viewer.press("y Tab").unwrap();
        let copied: Vec<String> = viewer.copied().unwrap().lines().map(words).collect();
        for line in file.ok(command, &[]).lines().skip(1).take(8) {
            assert!(copied.contains(&words(line)), "{command}: no {line:?} in {copied:#?}");
        }
    }
}

#[test]
fn a_wait_leads_to_its_disk_request_and_a_call_to_its_server() {
    let (_file, mut viewer) = viewer_of(kernel_text());
    expect(&mut viewer, "* server Enter Esc : @5.0002 Enter", &["write of 4 KiB", "[ goes there"]);
    expect(&mut viewer, "[", &["takes 228 µs"]);
    expect(&mut viewer, "* binder Space transaction Enter", &["helper 11 served it"]);
    expect(&mut viewer, "[", &["binder reply on helper 11 takes 60.0 µs", "It serves server 10"]);

    let (_file, mut viewer) = viewer_of(windows());
    expect(
        &mut viewer,
        "* clerk Enter Esc : @5.0002 Enter",
        &["read of 8 KiB", "stock.db", "20.0 µs of the running in interrupts"],
    );
}

#[test]
fn cpus_unfold_to_their_interrupts_and_speeds() {
    let (_file, mut viewer) = viewer_of(kernel_text());
    let folded = screen(&mut viewer);
    assert!(!folded.contains(" frequency"), "{folded}");
    let shown = expect(&mut viewer, "t", &["interrupts", "idle state"]);
    let curve = lane(&shown, "frequency");
    assert!(
        curve.contains("⣀⣿⠉") && curve.ends_with("GHz"),
        "a step up, in a cell that has both values:\n{shown}"
    );
}

#[test]
fn one_search_finds_threads_slices_functions_and_events() {
    let (_file, mut viewer) = viewer_of(kernel_text());
    expect(&mut viewer, "* helper Enter", &["1 of", "thread · helper"]);
    expect(&mut viewer, "* SYNC Enter", &["1 of", "slice · sys_fsync"]);
    expect(&mut viewer, "N", &["event · ext4_sync_file_enter"]);
    expect(&mut viewer, "* nowhere Enter", &["Nothing"]);
    let file = File::new(stacks::perf_data());
    std::fs::write(file.beside("kallsyms"), stacks::kallsyms(stacks::TEXT)).unwrap();
    expect(&mut file.viewer(SIZE), "* futex_wait Enter", &["function · futex_wait"]);
}

#[test]
fn random_keys_at_any_size_never_panic() {
    const KEYS: &str = "↑ ↓ ↓ ← → Space Space Enter Enter Esc Tab Shift-Tab T R t Z w s f 0 . , [ ] n N o z b p v y g G | \\ Backspace";
    let keys: Vec<&str> = KEYS.split(' ').chain(["* e Enter", "/ ser Enter"]).collect();
    for seed in seeds(2) {
        let mut random = fastrand::Rng::with_seed(seed);
        for (_, bytes) in everywhere() {
            let file = File::new(bytes);
            let mut viewer = file.viewer((random.u16(1..170), random.u16(1..50)));
            for _ in 0..120 {
                viewer.press(random.choice(&keys).unwrap()).unwrap();
                assert!(!screen(&mut viewer).contains('\x1b'));
            }
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn a_search_for_launching_leads_to_the_sleep_in_the_apps_start() {
    let file = File::copy_of(&shared("perfetto/api32_startup_warm.perfetto-trace"));
    let mut viewer = file.viewer(SIZE);
    expect(&mut viewer, "* launching Enter n", &["145 ms selected", "launching: androidx.benchmark"]);
    expect(&mut viewer, "T", &["Slices in the selected 145 ms", "activityResume"]);
    let wanted = [
        "activityResume on androidx.benchmark.integration.macrobenchmark.target 7663 takes 107 ms",
        "100 ms of it is in sleep",
    ];
    expect(&mut viewer, &format!("{} Enter", "↓ ".repeat(9)), &wanted);
}

#[test]
#[ignore = "needs ../shared"]
fn a_search_for_typing_walks_the_21_keystrokes() {
    let file = File::copy_of(&shared("etl/slowppt.etl.zip"));
    let mut viewer = file.viewer(SIZE);
    expect(&mut viewer, "* Typing Enter", &["1 of 21", "Typing a character...", "▼3.2"]);
    for place in 2..=21 {
        expect(&mut viewer, "n", &[&format!("{place} of 21"), "Typing a character..."]);
    }
    expect(&mut viewer, "N", &["20 of 21"]);
}

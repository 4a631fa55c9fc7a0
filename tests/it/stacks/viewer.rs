//! Stacks in the lanes, in Details and in their own panels.

use crossterm::event::{Event, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use runlane::ui::{App, parse_keys};

use crate::harness::{File, expect, lane, screen, seeds};
use crate::support::stacks::{everywhere, mapped, perf_data, sampled};

fn story(size: (u16, u16)) -> (File, App) {
    let file = File::new(perf_data()).with_symbols();
    let viewer = file.viewer(size);
    (file, viewer)
}

fn click(viewer: &mut App, text: &str, button: MouseButton) {
    let shown = screen(viewer);
    let (row, line) = shown
        .lines()
        .enumerate()
        .skip_while(|(_, line)| !line.contains("Details"))
        .find(|(_, line)| line.contains(text))
        .unwrap();
    let column = line[..line.find(text).unwrap()].chars().count() as u16;
    viewer.handle(&Event::Mouse(MouseEvent {
        kind: MouseEventKind::Down(button),
        column,
        row: row as u16,
        modifiers: KeyModifiers::NONE,
    }));
}

#[test]
fn a_wait_is_labelled_and_details_has_both_stacks() {
    for size in [(160, 45), (80, 24)] {
        let (_file, mut viewer) = story(size);
        let label = if size.0 > 100 { "─ lock or condition ← lookup ─" } else { "─ lookup ─" };
        assert!(lane(&screen(&mut viewer), "(main)").contains(label));
        expect(&mut viewer, "Tab Tab", &["Time off the CPU in the whole trace", "310 µs"]);
        let wanted = [
            "server waited in lookup, and was woken by flusher from flush.",
            "server 100 waits: lock or condition flusher 101 wakes it from",
            "lookup server flush server",
        ];
        assert!(!expect(&mut viewer, "Enter", &wanted).contains("__schedule"));
        viewer.press("y").unwrap();
        assert!(
            viewer.copied().unwrap().contains("flusher 101 wakes it from\n  futex_wake  kernel\n"),
            "{:?}",
            viewer.copied()
        );
        expect(&mut viewer, ": 20us Enter", &["Sampled at 0.000025000 s parse server handle server"]);
    }
}

#[test]
fn the_flame_graph_is_walked_zoomed_inverted_and_weighed() {
    let (_file, mut viewer) = story((120, 40));
    expect(
        &mut viewer,
        "F",
        &["CPU time: 30.0 µs in the whole trace", "▸all 100% main 100% handle 100% parse 66.7%"],
    );
    expect(&mut viewer, "↓ ↓", &["handle 30.0 µs (100%) · self 10.0 µs · count 3"]);
    expect(&mut viewer, "o", &["Time off the CPU: 310 µs", "▸handle", "lookup"]);
    let wall = expect(&mut viewer, "o ↓", &["Wall time: 340 µs", "▸lookup 91.2% parse"]);
    let zoomed = expect(&mut viewer, "→ Enter", &["▸parse", "Backspace zooms out"]);
    assert!(wall.contains("futex_wait") && !zoomed.contains("futex_wait"));
    expect(&mut viewer, "Backspace", &["futex_wait"]);
    expect(&mut viewer, "o", &["Wakers, by the waits that they ended: 310 µs", "flush"]);
    expect(&mut viewer, "o r", &["callers below", "parse 66.7% handle 33.3%"]);
    expect(&mut viewer, "Space", &["20.0 µs 66.7% 20.0 µs 66.7% 2 server parse"]);
    expect(&mut viewer, "Space", &["30.0 µs 100% 30.0 µs 100% 3 server"]);
    assert!(!expect(&mut viewer, "F", &[]).contains("CPU time"));
}

#[test]
fn it_follows_the_selection_the_filter_and_a_thread() {
    let (_file, mut viewer) = story((120, 40));
    expect(
        &mut viewer,
        ": 20us Enter v : 195us Enter v F o o",
        &["Wall time: 110 µs in the selected 175 µs"],
    );
    expect(&mut viewer, "/ !100 Enter", &["These threads have no stacks of this kind here"]);
    expect(&mut viewer, "Esc Esc Esc Tab Tab Enter F t", &["Wall time: 340 µs in server 100"]);
}

#[test]
fn a_search_marks_boxes_and_a_key_walks_a_functions_places() {
    let (_file, mut viewer) = story((120, 40));
    expect(&mut viewer, "F f PAR Enter", &["66.7% matches 'PAR'", "▸parse"]);
    expect(&mut viewer, "n", &["1 of 1: parse in server 100 for 10.0 µs.", "▼0.000015 s"]);
    expect(&mut viewer, "↑ n", &["2 of 2: handle in server 100.", "0.000445 s▼"]);
    expect(&mut viewer, "N", &["1 of 2: handle"]);
    assert!(!lane(&screen(&mut viewer), "(main)").contains('━'));
    assert!(lane(&expect(&mut viewer, "Esc o G", &["▸futex_wait"]), "(main)").contains("━━━━━━"));
    expect(&mut viewer, "Space f look Enter", &["0% matches 'look'", "server lookup"]);
    expect(&mut viewer, "Enter", &["▸lookup"]);
    assert!(!lane(&expect(&mut viewer, "F", &[]), "(main)").contains('━'));
}

#[test]
fn a_click_chooses_a_second_zooms_and_the_other_button_zooms_out() {
    let (_file, mut viewer) = story((120, 40));
    viewer.press("F").unwrap();
    click(&mut viewer, "parse", MouseButton::Left);
    assert!(!expect(&mut viewer, "", &["▸parse"]).contains("zooms out"));
    click(&mut viewer, "parse", MouseButton::Left);
    expect(&mut viewer, "", &["zooms out"]);
    click(&mut viewer, "parse", MouseButton::Right);
    assert!(!expect(&mut viewer, "", &[]).contains("zooms out"));
}

#[test]
fn a_trace_of_samples_opens_on_where_its_time_went_and_has_a_flame_graph() {
    let file = File::new(sampled(mapped()).bytes(false));
    expect(&mut file.viewer_as_it_opens((120, 40)), "", &["server 100 ran for", "in server (100%)"]);
    let shown = expect(
        &mut file.viewer((120, 40)),
        "F",
        &["CPU time: 30.0 µs", "server+0x1210", "server lacks symbols (i)"],
    );
    assert!(lane(&shown, "server").contains("█∙"), "{shown}");
    expect(&mut File::demo().viewer((120, 40)), "F", &["The trace has no CPU samples"]);
}

#[test]
fn an_export_can_take_its_symbols_along() {
    let (file, mut viewer) = story((120, 40));
    expect(&mut viewer, "e Tab", &["with symbols to"]);
    viewer.press("Ctrl-u").unwrap();
    viewer.handle(&Event::Paste(file.beside("cut").to_string_lossy().into_owned()));
    expect(&mut viewer, "Enter", &["Exported"]);
    assert_eq!(File::copy_of(&file.beside("cut")).folded("trace")[0], "main;handle;parse 20000");
}

#[test]
fn random_keys_at_any_size_never_panic() {
    let keys =
        parse_keys("F F Tab ↑ ↓ ↓ ← → g G PgDn Enter Backspace Esc o Space r t n N f a Z C y v w s | \\");
    for (seed, (name, bytes)) in seeds(21).zip(everywhere().into_iter().cycle()) {
        let mut random = fastrand::Rng::with_seed(seed);
        let file = File::new(bytes).with_symbols();
        let mut viewer = file.viewer((100, 30));
        for _ in 0..200 {
            let resize = Event::Resize(random.u16(1..140), random.u16(1..50));
            viewer.handle(&if random.u8(..10) == 0 {
                resize
            } else {
                Event::Key(keys[random.usize(..keys.len())])
            });
            if random.bool() {
                viewer.update()
            } else {
                viewer.settle().expect(name)
            }
            viewer.frame();
        }
    }
}

/// For a trace with one sample, in line 3 of `app.cpp`.
pub fn check_source_keys(file: &File) {
    let mut viewer = file.viewer((120, 40));
    expect(&mut viewer, "G C", &["scan ·", "app.cpp:3", "▌ 3 static inline", "4 __attribute__((noinline))"]);
    viewer.press("E ↑ E").unwrap();
    assert_eq!(viewer.edited(), Some((file.beside("app.cpp").as_path(), 4)));
    #[cfg(unix)]
    {
        file.put("editor", "echo \"editing $*\"; read line; echo \"$line\" >typed\n");
        let words = ["env", "VISUAL=sh editor", crate::harness::RUNLANE, "trace", "--symbols", "."];
        let mut terminal = crate::pty::Pty::spawn(&words, file.folder.path(), (120, 40));
        terminal.expect("", "scan");
        terminal.expect("G", "▸scan");
        terminal.expect("E", "editing +3 /");
        terminal.expect("quick\r", "▸scan");
        assert_eq!(std::fs::read_to_string(file.beside("typed")).unwrap(), "quick\n");
    }
}

//! Running the product on scratch files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use runlane::Trace;
use runlane::ui::{App, Colours, Options, SnapshotFormat, Theme};
use runlane_model::timeline::Timeline;
use runlane_symbols::SymbolSources;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Interval, Span, State};
use serde_json::Value;

use crate::support::answers::{answers, first_difference};
use crate::support::script::{EPOCH, US};

pub const RUNLANE: &str = env!("CARGO_BIN_EXE_runlane");

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn shared(path: &str) -> PathBuf {
    project("../shared/traces").join(path)
}

/// A file of answers beside the shared traces, by the path of each.
pub fn shared_answers(path: &str) -> serde_json::Map<String, Value> {
    serde_json::from_slice(&fs::read(shared(path)).unwrap()).unwrap()
}

/// A scratch copy of a small input that was once misread.
pub fn case(name: &str) -> File {
    File::copy_of(&project("tests/fixtures/cases").join(name))
}

/// A trace in a folder of its own, under a name that says nothing of its format.
pub struct File {
    pub folder: tempfile::TempDir,
    pub path: PathBuf,
}

impl File {
    pub fn new(bytes: impl AsRef<[u8]>) -> File {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("trace");
        fs::write(&path, bytes).unwrap();
        File { folder, path }
    }

    pub fn copy_of(path: &Path) -> File {
        File::new(fs::read(path).unwrap())
    }

    pub fn demo() -> File {
        File::copy_of(&project("assets/demo.pftrace"))
    }

    pub fn bytes(&self) -> Vec<u8> {
        fs::read(&self.path).unwrap()
    }

    pub fn beside(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn names_in_folder(&self) -> Vec<String> {
        let mut names: Vec<_> = fs::read_dir(self.folder.path())
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    /// Words between spaces, then any that have spaces in them. It runs in the trace's folder.
    pub fn command(&self, words: &str, more: &[&str]) -> Command {
        let mut command = Command::new(RUNLANE);
        command.current_dir(self.folder.path()).args(words.split_whitespace()).args(more);
        // No test may reach a server that the machine's own settings name.
        for variable in [
            "RUNLANE_FETCH_SYMBOLS",
            "DEBUGINFOD_URLS",
            "_NT_SYMBOL_PATH",
            "_NT_ALT_SYMBOL_PATH",
            "ALL_PROXY",
            "all_proxy",
            "HTTP_PROXY",
            "http_proxy",
            "HTTPS_PROXY",
            "https_proxy",
        ] {
            command.env_remove(variable);
        }
        command.env("XDG_CACHE_HOME", self.beside("cache"));
        command
    }

    pub fn run(&self, words: &str, more: &[&str]) -> Output {
        self.command(words, more).output().unwrap()
    }

    #[track_caller]
    pub fn ok(&self, words: &str, more: &[&str]) -> String {
        let output = self.run(words, more);
        assert!(output.status.success(), "{words}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Returns the message.
    #[track_caller]
    pub fn fails(&self, code: i32, words: &str, more: &[&str]) -> String {
        let output = self.run(words, more);
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(code), "{words}: {message}");
        message
    }

    #[track_caller]
    pub fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.ok(words, &["--format", "json"])).unwrap()
    }

    #[track_caller]
    pub fn rows(&self, words: &str) -> Vec<Value> {
        self.json(words).as_array().unwrap().clone()
    }

    pub fn mark_texts(&self) -> Vec<String> {
        Trace::open(&self.path).unwrap().marks().into_iter().map(|mark| mark.text).collect()
    }

    pub fn timeline(&self) -> Timeline {
        load(&self.path)
    }

    /// With the findings put away.
    pub fn viewer(&self, size: (u16, u16)) -> App {
        let mut viewer = self.viewer_as_it_opens(size);
        if screen(&mut viewer).contains(" Findings ") {
            viewer.press("Esc Backspace").unwrap();
        }
        viewer
    }

    /// With the symbols in the trace's own folder, too.
    pub fn viewer_as_it_opens(&self, size: (u16, u16)) -> App {
        let mut viewer = App::open(
            Options {
                theme: Theme { colours: Colours::None, ..Theme::default() },
                symbols: SymbolSources {
                    folders: vec![self.folder.path().to_owned()],
                    ..SymbolSources::default()
                },
                ..Options::new(&self.path)
            },
            size,
        );
        viewer.settle().unwrap();
        viewer
    }
}

#[track_caller]
pub fn load(path: &Path) -> Timeline {
    runlane_model::load::load(&Trace::open(path).unwrap(), &Monitor::default()).unwrap()
}

pub fn screen(viewer: &mut App) -> String {
    SnapshotFormat::Text.render(&viewer.frame(), Theme::default())
}

/// Presses the keys, and returns the screen. It must have each text, however that is spaced.
#[track_caller]
pub fn expect(viewer: &mut App, keys: &str, wanted: &[&str]) -> String {
    viewer.press(keys).unwrap();
    let shown = screen(viewer);
    let joined = shown.split_whitespace().collect::<Vec<_>>().join(" ");
    for text in wanted {
        assert!(joined.contains(text), "after {keys:?} there is no {text:?} in\n{shown}");
    }
    shown
}

/// The line of the lane whose name starts so.
#[track_caller]
pub fn lane<'a>(screen: &'a str, name: &str) -> &'a str {
    screen
        .lines()
        .find(|line| line.trim_start_matches(['▌', ' ', '╭', '│', '╰', '→']).starts_with(name))
        .unwrap_or_else(|| panic!("no {name} in\n{screen}"))
}

pub fn problem_kinds(timeline: &Timeline) -> Vec<&'static str> {
    timeline.problems.list().iter().map(|problem| problem.kind.name()).collect()
}

/// Each lifetime of a tid, as in `running 10-20, ready 20-25`, in microseconds of a script.
pub fn story(timeline: &Timeline, tid: u32) -> Vec<String> {
    let micros = |time: runlane::Time| (time.nanos() as i64 - EPOCH as i64) / US as i64;
    let tell = |interval: Interval| {
        format!("{} {}-{}", interval.state.name(), micros(interval.span.from), micros(interval.span.to))
    };
    let lifetime = |thread| {
        timeline
            .lane(thread)
            .intervals_in(timeline.span)
            .filter(|interval| interval.span.nanos() > 0)
            .map(tell)
            .collect::<Vec<_>>()
            .join(", ")
    };
    timeline.lifetimes(runlane::Tid(tid)).map(lifetime).collect()
}

/// From, to, and the state's name.
type IntervalKind = (u64, u64, &'static str);

/// Every thread's tid and intervals, without what only some formats can say.
pub fn outline(timeline: &Timeline) -> Vec<(u32, Vec<IntervalKind>)> {
    let describe = |interval: Interval<State>| {
        (interval.span.from.nanos(), interval.span.to.nanos(), interval.state.name())
    };
    let lane = |thread| {
        (
            timeline.thread(thread).tid.0,
            timeline.lane(thread).intervals_in(timeline.span).map(describe).collect(),
        )
    };
    let mut lanes: Vec<_> = timeline.thread_indices().map(lane).collect();
    lanes.sort();
    lanes
}

/// Checks that native and Perfetto cuts of a range, and a cut of a cut, answer as the range does.
#[track_caller]
pub fn check_cuts(file: &File, from_ns: i64, to_ns: i64, label: &str) {
    let open = |name: &str| {
        let trace = Trace::open(file.beside(name)).unwrap();
        (runlane_model::load::load(&trace, &Monitor::default()).unwrap(), trace)
    };
    let (timeline, trace) = open("trace");
    let whole = [from_ns, to_ns];
    let inner = [from_ns + (to_ns - from_ns) / 4, to_ns - (to_ns - from_ns) / 3];
    for (source, [from, to], name) in
        [("trace", whole, "cut"), ("trace", whole, "cut.pftrace"), ("cut", inner, "inner")]
    {
        let range = format!("--from {from}ns --to {to}ns");
        file.ok(&format!("export {source} {range} -o {name} --force"), &[]);
        let (part, cut) = open(name);
        let asked = Span::new(timeline.clock.zero + from as u64, timeline.clock.zero + to as u64);
        assert_eq!(part.span, asked.clipped_to(timeline.span), "{label}: {name} of {range}");
        if let Some(difference) =
            first_difference(&answers(&trace, &timeline, part.span), &answers(&cut, &part, part.span))
        {
            panic!("{label}: {name} of {range}: {difference}");
        }
        let known = problem_kinds(&timeline);
        assert!(
            problem_kinds(&part).iter().all(|kind| known.contains(kind)),
            "{label}: {name} of {range}: {:?}",
            part.problems.list()
        );
    }
}

/// `RUNLANE_SEEDS` asks for a longer search.
pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("RUNLANE_SEEDS").map_or(usual, |seeds| seeds.parse().unwrap())
}

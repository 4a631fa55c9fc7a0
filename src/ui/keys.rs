//! The key map. The help screen and the table in the docs are made from it.
//!
//! A *finding* is a cause of slowness, with its victim, its culprit and its cost. To *scrub* is to move the cursor
//! through time.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::pane::PaneContext;

/// What a key means. [`KEY_MAP`] describes each action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Scrub(i64),
    Step(isize),
    Page(isize),
    ZoomIn,
    ZoomOut,
    Pan(i64),
    ToStart,
    ToEnd,
    Fit,
    FitWhole,
    StateChange(Direction),
    Exit(Direction),
    MissedFrame(Direction),
    NearMark(Direction),
    GoTo,
    Search,
    Findings,
    Explain,
    Events,
    Slices,
    Enter,
    FirstFinding,
    Neighbour(Direction),
    ToWaker,
    ToWoken,
    Back,
    Chain,
    PinChain,
    MarkChain,
    Stacks,
    Source,
    Edit,
    FetchSymbols,
    Select,
    Escape,
    Mark,
    ChangeMark,
    RemoveMark,
    Undo,
    SaveCopy,
    Export,
    Copy,
    Filter,
    Pin,
    Fold,
    FoldAll,
    Order,
    Group,
    Tracks,
    Split,
    OtherPane,
    Compare,
    LineUp,
    Tie,
    FillScreen,
    /// An action of the panel that bound the key, which knows it by this name.
    PanelKey(&'static str),
    Panel(Direction),
    Info,
    Help,
    Suspend,
    Redraw,
    EndRecording,
    Quit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Previous,
    Next,
}

use Action as A;
use Direction::{Next, Previous};

/// What a trace or a pane must have for a key to be listed in the help.
#[derive(Clone, Copy)]
enum Need {
    Nothing,
    Switches,
    WakeUps,
    Cpus,
    Stacks,
    Slices,
    Frames,
    /// Wake-ups or flows.
    Links,
    /// The pane is one of the two in a comparison.
    Pair,
    Live,
}

#[derive(Clone, Copy)]
pub struct Binding {
    /// The names of the keys, separated by spaces.
    pub keys: &'static str,
    pub action: Action,
    pub meaning: &'static str,
    need: Need,
}

pub const fn bind(keys: &'static str, action: Action, meaning: &'static str) -> Binding {
    Binding { keys, action, meaning, need: Need::Nothing }
}

/// The global keys, under the headings of the help screen.
pub const KEY_MAP: [(&str, &[Binding]); 4] = [
    (
        "Move",
        &[
            bind("← h", A::Scrub(-1), "cursor left"),
            bind("→ l", A::Scrub(1), "cursor right"),
            bind("Shift-← H", A::Scrub(-10), "cursor ten cells left"),
            bind("Shift-→ L", A::Scrub(10), "cursor ten cells right"),
            bind("↑ k", A::Step(-1), "up a lane, or a panel's row"),
            bind("↓ j", A::Step(1), "down a lane, or a panel's row"),
            bind("PgUp", A::Page(-1), "up a page"),
            bind("PgDn", A::Page(1), "down a page"),
            bind("g", A::Step(isize::MIN), "first lane or row"),
            bind("G", A::Step(isize::MAX), "last lane or row"),
            bind("w + =", A::ZoomIn, "zoom in at the cursor"),
            bind("s -", A::ZoomOut, "zoom out"),
            bind("a", A::Pan(-1), "pan left"),
            bind("d", A::Pan(1), "pan right"),
            bind("Home", A::ToStart, "start of the trace"),
            bind("End", A::ToEnd, "end of the trace"),
            bind("f", A::Fit, "fit the selection or interval"),
            bind("0", A::FitWhole, "fit the whole trace"),
            bind(",", A::StateChange(Previous), "previous change at this zoom"),
            bind(".", A::StateChange(Next), "next change at this zoom"),
            bind("x", A::Exit(Next), "next thread exit"),
            bind("X", A::Exit(Previous), "previous thread exit"),
            bind(":", A::GoTo, "go to a time"),
            bind("* Ctrl-f", A::Search, "search for anything"),
        ],
    ),
    (
        "Ask why",
        &[
            bind("D", A::Findings, "the findings").needing(Need::Switches),
            bind("r", A::Explain, "explain this, with its path").needing(Need::Switches),
            bind("!", A::FirstFinding, "the first finding"),
            bind("n", A::Neighbour(Next), "next finding or match"),
            bind("N", A::Neighbour(Previous), "previous finding or match"),
            bind(")", A::MissedFrame(Next), "next missed frame").needing(Need::Frames),
            bind("(", A::MissedFrame(Previous), "previous missed frame").needing(Need::Frames),
            bind("Enter", A::Enter, "zoom in here; jump to a row"),
            bind("[", A::ToWaker, "to the waker, server, disk or flow").needing(Need::Links),
            bind("]", A::ToWoken, "to the next thread it wakes").needing(Need::WakeUps),
            bind("W", A::Chain, "the whole wake chain").needing(Need::WakeUps),
            bind("P", A::PinChain, "pin the wake chain").needing(Need::WakeUps),
            bind("M", A::MarkChain, "mark the wake chain").needing(Need::WakeUps),
            bind("F", A::Stacks, "the flame graph").needing(Need::Stacks),
            bind("C", A::Source, "the source code here").needing(Need::Stacks),
            bind("E", A::Edit, "the same in $EDITOR").needing(Need::Stacks),
            bind("Y", A::FetchSymbols, "fetch missing symbols").needing(Need::Stacks),
            bind("T", A::Slices, "the slices, ranked").needing(Need::Slices),
            bind("R", A::Events, "raw events at the cursor"),
            bind("B", A::Compare, "compare two marks; the changes"),
            bind("Backspace", A::Back, "back to before the jump"),
        ],
    ),
    (
        "Keep",
        &[
            bind("v", A::Select, "start or end a selection"),
            bind("Esc", A::Escape, "cancel; close; clear"),
            bind("m", A::Mark, "mark the cursor or selection"),
            bind("{", A::NearMark(Previous), "previous mark"),
            bind("}", A::NearMark(Next), "next mark"),
            bind("c", A::ChangeMark, "change a mark"),
            bind("Delete", A::RemoveMark, "remove a mark"),
            bind("u", A::Undo, "undo a change of marks"),
            bind("S", A::SaveCopy, "save marks into a copy"),
            bind("e", A::Export, "export the selection or view"),
            bind("y", A::Copy, "copy the panel as text"),
        ],
    ),
    (
        "Arrange",
        &[
            bind("/", A::Filter, "filter threads"),
            bind("p", A::Pin, "pin a thread"),
            bind("Space", A::Fold, "fold or unfold a group or track"),
            bind("z", A::FoldAll, "fold or unfold all groups"),
            bind("b", A::Group, "group by process, cgroup, name or tree"),
            bind("o", A::Order, "order the lanes or the panel"),
            bind("t", A::Tracks, "CPUs' queues, interrupts, speeds").needing(Need::Cpus),
            bind("Tab", A::Panel(Next), "next panel"),
            bind("Shift-Tab", A::Panel(Previous), "previous panel"),
            bind("Z", A::FillScreen, "let the panel fill the screen"),
            bind("|", A::Split, "split into two panes; join"),
            bind("\\", A::OtherPane, "go to the other pane"),
            bind("A", A::LineUp, "line up on this mark or slice").needing(Need::Pair),
            bind("U", A::Tie, "untie or tie the compared panes").needing(Need::Pair),
            bind("i", A::Info, "about the trace"),
            bind("?", A::Help, "this help"),
            bind("Ctrl-z", A::Suspend, "suspend"),
            bind("Ctrl-l", A::Redraw, "redraw"),
            bind("Q", A::EndRecording, "end a live recording, and stay").needing(Need::Live),
            bind("q Ctrl-c", A::Quit, "quit"),
        ],
    ),
];

/// The keys whose names are not simply their characters.
const NAMED: [(&str, KeyCode); 15] = [
    ("←", KeyCode::Left),
    ("→", KeyCode::Right),
    ("↑", KeyCode::Up),
    ("↓", KeyCode::Down),
    ("PgUp", KeyCode::PageUp),
    ("PgDn", KeyCode::PageDown),
    ("Home", KeyCode::Home),
    ("End", KeyCode::End),
    ("Enter", KeyCode::Enter),
    ("Backspace", KeyCode::Backspace),
    ("Esc", KeyCode::Esc),
    ("Delete", KeyCode::Delete),
    ("Space", KeyCode::Char(' ')),
    ("Tab", KeyCode::Tab),
    ("Shift-Tab", KeyCode::BackTab),
];

fn key_named(name: &str) -> Option<KeyEvent> {
    if let Some(&(_, code)) = NAMED.iter().find(|&&(other, _)| other == name) {
        return Some(code.into());
    }
    for (prefix, modifiers) in [("Shift-", KeyModifiers::SHIFT), ("Ctrl-", KeyModifiers::CONTROL)] {
        if let Some(rest) = name.strip_prefix(prefix) {
            return Some(KeyEvent::new(key_named(rest)?.code, modifiers));
        }
    }
    name.parse().ok().map(|c: char| KeyCode::Char(c).into())
}

/// Parses key names that are separated by spaces. Any other word is typed letter by letter.
pub fn parse_keys(script: &str) -> Vec<KeyEvent> {
    let keys = |word: &str| {
        key_named(word)
            .map_or_else(|| word.chars().map(|c| KeyCode::Char(c).into()).collect(), |key| vec![key])
    };
    script.split_whitespace().flat_map(keys).collect()
}

pub fn global_bindings() -> impl Iterator<Item = Binding> {
    KEY_MAP.iter().flat_map(|(_, bindings)| *bindings).copied()
}

/// The action of the first binding that has this key.
pub fn action_for(key: KeyEvent, bindings: impl IntoIterator<Item = Binding>) -> Option<Action> {
    // Shift is part of a character already. Windows reports AltGr, which types `[` on many layouts, as Ctrl-Alt.
    let modifiers = match key.code {
        KeyCode::Char(_) if key.modifiers.contains(KeyModifiers::CONTROL | KeyModifiers::ALT) => {
            KeyModifiers::NONE
        }
        KeyCode::Char(_) | KeyCode::BackTab => key.modifiers - KeyModifiers::SHIFT,
        _ => key.modifiers,
    };
    let is_pressed = |bound: KeyEvent| (bound.code, bound.modifiers) == (key.code, modifiers);
    let has_key = |binding: &Binding| binding.keys.split(' ').filter_map(key_named).any(is_pressed);
    bindings.into_iter().find(has_key).map(|binding| binding.action)
}

/// The available bindings whose meaning has every word of `text`, or whose key is `text`.
pub fn search(text: &str, context: PaneContext) -> Vec<Binding> {
    let lowercase = text.to_lowercase();
    let matches = |binding: &Binding| {
        lowercase.split_whitespace().all(|word| binding.meaning.to_lowercase().contains(word))
            || binding.keys.split(' ').any(|key| key == text)
    };
    global_bindings().filter(|binding| binding.is_available(context) && matches(binding)).collect()
}

impl Binding {
    const fn needing(self, need: Need) -> Binding {
        Binding { need, ..self }
    }

    pub fn is_available(&self, PaneContext { document, timeline, pane }: PaneContext) -> bool {
        match self.need {
            Need::Nothing => true,
            Need::Switches => !timeline.coverage.lacks_switches,
            Need::WakeUps => timeline.has_wake_ups,
            Need::Stacks => document.stacks.is_expected(),
            Need::Slices => document.has_slices(),
            Need::Frames => document.activity().is_some_and(|activity| !activity.frames.list.is_empty()),
            Need::Links => {
                timeline.has_wake_ups || document.activity().is_some_and(|activity| activity.has_flows())
            }
            Need::Live => document.options.is_live,
            Need::Pair => pane.paired.is_some(),
            Need::Cpus => !timeline.coverage.lacks_switches && timeline.cpu_count() > 0,
        }
    }
}

/// The key map as a Markdown table, for docs/keys.md.
pub fn key_table() -> String {
    let mut table = "| | Keys | Action |\n|---|---|---|\n".to_owned();
    for (group, bindings) in KEY_MAP {
        for (index, binding) in bindings.iter().enumerate() {
            let heading = if index == 0 { group } else { "" };
            let keys = binding.keys.replace(' ', "` `").replace('|', "\\|");
            table += &format!("| {heading} | `{keys}` | {} |\n", binding.meaning);
        }
    }
    table
}

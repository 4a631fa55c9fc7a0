//! The viewer's state outside the panes: the message line, an open prompt or overlay, and requests to the terminal.

use std::path::PathBuf;

use runlane_trace::event::{Mark, Span};
use tui_input::Input;

#[derive(Default)]
pub struct Shell {
    /// An open prompt or overlay, which takes the keys.
    pub modal: Option<Modal>,
    pub status: Option<Status>,
    pub requests: Vec<TerminalRequest>,
    pub comparison_request: Option<ComparisonRequest>,
    /// The last key was a quit that was refused because of unsaved marks.
    pub is_warned_of_unsaved: bool,
    /// Whether exports store the function names of their stacks.
    pub exports_symbols: bool,
}

pub enum Modal {
    Prompt(Prompt),
    Overlay(Overlay),
}

/// A line that the user types into.
pub struct Prompt {
    pub purpose: PromptPurpose,
    pub input: Input,
}

pub enum PromptPurpose {
    NewMark(Mark),
    ChangeMark {
        old: Mark,
        new: Mark,
    },
    /// Holds the filter that Esc goes back to.
    Filter(String),
    /// Finds in the panel that is shown. Holds the text that Esc goes back to, and a hint on what to type.
    Find(String, &'static str),
    Search,
    GoTo,
    Export(Span),
    /// An export to a file that the user has been told exists. Entering its name again replaces it.
    Replace(Span, PathBuf),
    SaveCopy,
    /// Asks for the ids of two marks.
    Compare,
}

/// A box over the middle of the screen.
pub struct Overlay {
    pub page: OverlayPage,
    /// How many lines the page is scrolled by. In a search of the help, the index of the chosen match.
    pub line: usize,
}

pub enum OverlayPage {
    Help,
    HelpSearch(Input),
    Info,
    Source(SourceFile),
}

pub struct SourceFile {
    pub path: PathBuf,
    pub function: String,
    /// The line to point at, counted from 1.
    pub line: u32,
    /// The lines around `line`, with their numbers.
    pub lines: Vec<(u32, String)>,
    /// The file is newer than the code that ran, so the line may be another.
    pub may_have_changed: bool,
}

/// The message under the panel, which stays until the next key.
pub struct Status {
    pub text: String,
    pub is_error: bool,
}

/// What one pane asks for and only the app can do, since it concerns both panes of a comparison between two traces or
/// two marked ranges.
pub enum ComparisonRequest {
    CompareMarks([u32; 2]),
    /// Go to the difference with this index in the list of those that the comparison found.
    Show(usize),
    /// Align the two panes in time.
    LineUp,
    /// Make the two panes move together, or let them move apart again.
    Tie,
    /// Start a stopped comparison again.
    Resume,
}

/// Work that only the event loop can do, since it owns the terminal.
#[derive(Debug, PartialEq, Eq)]
pub enum TerminalRequest {
    /// Put text on the clipboard.
    Copy(String),
    /// Open a file at a line in the user's editor.
    Edit(PathBuf, u32),
    Suspend,
    Redraw,
    Quit,
}

impl Shell {
    pub fn say(&mut self, text: impl Into<String>) {
        self.status = Some(Status { text: text.into(), is_error: false });
    }

    pub fn say_error(&mut self, text: impl Into<String>) {
        self.status = Some(Status { text: text.into(), is_error: true });
    }

    pub fn open_prompt(&mut self, purpose: PromptPurpose, suggestion: &str) {
        self.modal = Some(Modal::Prompt(Prompt { purpose, input: Input::new(suggestion.to_owned()) }));
    }

    pub fn show(&mut self, page: OverlayPage) {
        self.show_from(page, 0);
    }

    pub fn show_from(&mut self, page: OverlayPage, line: usize) {
        self.modal = Some(Modal::Overlay(Overlay { page, line }));
    }
}

//! What lies around the panes: the message line, a prompt or a box over the screen, and requests to the terminal.

use std::path::PathBuf;

use runlane_trace::event::{Mark, Span};
use tui_input::Input;

#[derive(Default)]
pub struct Shell {
    /// It takes the keys while it is open.
    pub modal: Option<Modal>,
    pub status: Option<Status>,
    pub requests: Vec<TerminalRequest>,
    pub comparison_request: Option<ComparisonRequest>,
    /// The last key was a quit that was refused.
    pub is_warned_of_unsaved: bool,
    /// Exports store the names of their frames.
    pub exports_symbols: bool,
}

pub enum Modal {
    Prompt(Prompt),
    Overlay(Overlay),
}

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
    /// With the filter to go back to.
    Filter(String),
    /// In the panel that is shown. With the text to go back to, and what to type.
    Find(String, &'static str),
    Search,
    GoTo,
    Export(Span),
    /// The user has been told that this file exists, and entering it again replaces it.
    Replace(Span, PathBuf),
    SaveCopy,
    /// The ids of two marks.
    Compare,
}

pub struct Overlay {
    pub page: OverlayPage,
    /// How far it is scrolled. In a search, which match is chosen.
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
    /// Counted from 1.
    pub line: u32,
    /// Those around it, with their numbers.
    pub lines: Vec<(u32, String)>,
    /// The file is newer than the code that ran, so the line may be another.
    pub may_have_changed: bool,
}

pub struct Status {
    pub text: String,
    pub is_error: bool,
}

/// What one pane asks for and only the app can do, since it concerns both sides of a comparison.
pub enum ComparisonRequest {
    CompareMarks([u32; 2]),
    /// A place among the changes.
    Show(usize),
    LineUp,
    Tie,
    Resume,
}

/// What only the terminal can do.
#[derive(Debug, PartialEq, Eq)]
pub enum TerminalRequest {
    Copy(String),
    /// A file and a line.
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

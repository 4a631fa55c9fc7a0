//! Finds where the function, module or stack that a panel has chosen occurs, so that the lanes can light it up.

use std::sync::Arc;

use runlane_analysis::code::{self, CodeTarget, Places};

use crate::ui::document::{Document, LoadedStacks};
use crate::ui::jobs::BackgroundQuery;
use crate::ui::keys::Direction;

#[derive(Clone)]
pub struct HighlightedCode {
    /// The stacks that the ids in `subject` index.
    pub stacks: Arc<LoadedStacks>,
    pub query: code::ProfileQuery,
    pub subject: CodeTarget,
    /// The name of `subject`, the function, module or stack to light up. It is for messages.
    pub name: String,
}

impl PartialEq for HighlightedCode {
    fn eq(&self, other: &HighlightedCode) -> bool {
        Arc::ptr_eq(&self.stacks, &other.stacks) && self.query == other.query && self.subject == other.subject
    }
}

#[derive(Default)]
pub struct Highlight {
    pub highlighted: Option<HighlightedCode>,
    /// The direction in which the user asked to move, until the occurrences have been found.
    pub awaited: Option<Direction>,
    places: BackgroundQuery<HighlightedCode, Places>,
}

impl Highlight {
    /// Starts or collects the search for `highlighted`. Call this for each frame.
    pub fn follow(&mut self, highlighted: Option<HighlightedCode>, document: &Document) {
        match &highlighted {
            Some(highlighted) => {
                self.places.ask(highlighted.clone(), &document.reader, |timeline, highlighted, monitor| {
                    highlighted.stacks.code.places_of(
                        timeline,
                        &highlighted.query,
                        highlighted.subject,
                        monitor,
                    )
                })
            }
            None => self.places = BackgroundQuery::default(),
        }
        self.highlighted = highlighted;
    }

    /// Where the highlighted code occurs, once that has been found.
    pub fn places(&self) -> Option<&Places> {
        self.places.answer_to(self.highlighted.as_ref()?)
    }
}

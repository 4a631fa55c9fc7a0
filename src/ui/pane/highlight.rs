//! The places in the lanes of whatever a panel has chosen.

use std::sync::Arc;

use runlane_analysis::code::{self, Places, Subject};

use crate::ui::document::{Document, LoadedStacks};
use crate::ui::jobs::BackgroundQuery;
use crate::ui::keys::Direction;

#[derive(Clone)]
pub struct HighlightedCode {
    /// The subject's ids are of these stacks.
    pub stacks: Arc<LoadedStacks>,
    pub query: code::Query,
    pub subject: Subject,
    /// What the user knows it by.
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
    /// A step to take once the places are known.
    pub awaited: Option<Direction>,
    places: BackgroundQuery<HighlightedCode, Places>,
}

impl Highlight {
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

    pub fn places(&self) -> Option<&Places> {
        self.places.answer_to(self.highlighted.as_ref()?)
    }
}

//! The places in the lanes of whatever a panel has chosen.

use std::sync::Arc;

use runlane_analysis::code::{self, Places, Subject};

use crate::ui::document::{Document, Known};
use crate::ui::jobs::Query;
use crate::ui::keys::Direction;

#[derive(Clone)]
pub struct Choice {
    /// The subject's ids are of these stacks.
    pub known: Arc<Known>,
    pub query: code::Query,
    pub subject: Subject,
    /// What the user knows it by.
    pub name: String,
}

impl PartialEq for Choice {
    fn eq(&self, other: &Choice) -> bool {
        Arc::ptr_eq(&self.known, &other.known) && self.query == other.query && self.subject == other.subject
    }
}

#[derive(Default)]
pub struct Spotlight {
    pub choice: Option<Choice>,
    /// A step to take once the places are known.
    pub awaited: Option<Direction>,
    places: Query<Choice, Places>,
}

impl Spotlight {
    pub fn follow(&mut self, choice: Option<Choice>, document: &Document) {
        match &choice {
            Some(choice) => {
                self.places.ask(choice.clone(), &document.reading, |timeline, choice, monitor| {
                    choice.known.code.places_of(timeline, &choice.query, choice.subject, monitor)
                })
            }
            None => self.places = Query::default(),
        }
        self.choice = choice;
    }

    pub fn places(&self) -> Option<&Places> {
        self.places.answer_to(self.choice.as_ref()?)
    }
}

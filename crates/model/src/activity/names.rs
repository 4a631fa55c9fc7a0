//! Each distinct name, stored once.

use std::sync::Arc;

use runlane_trace::base::limits;
use runlane_trace::base::secrets::Text;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NameId(pub u32);

impl NameId {
    pub fn at(self) -> usize {
        self.0 as usize
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Names {
    list: Vec<Arc<str>>,
    ids: FxHashMap<Arc<str>, NameId>,
}

impl Names {
    /// Credentials in it are masked. `None` for a new one beyond the limit.
    pub(super) fn add(&mut self, name: &str) -> Option<NameId> {
        if let Some(&known) = self.ids.get(name) {
            return Some(known);
        }
        if self.ids.len() >= limits::NAMES {
            return None;
        }
        let masked = Text::Message.masked(name);
        let id = match self.ids.get(&*masked) {
            Some(&known) => known,
            None => {
                let id = NameId(self.list.len() as u32);
                let stored = Arc::<str>::from(&*masked);
                self.list.push(Arc::clone(&stored));
                self.ids.insert(stored, id);
                id
            }
        };
        if masked != name {
            self.ids.insert(name.into(), id);
        }
        Some(id)
    }

    pub(super) fn seal(&mut self) {
        self.ids = FxHashMap::default();
    }

    pub fn get(&self, id: NameId) -> &str {
        &self.list[id.at()]
    }

    pub fn count(&self) -> usize {
        self.list.len()
    }

    /// For each, whether `text` is part of it, in any case.
    pub fn having(&self, text: &str) -> Vec<bool> {
        let lowercase = text.to_lowercase();
        self.list
            .iter()
            .map(|name| lowercase.is_empty() || name.to_lowercase().contains(&lowercase))
            .collect()
    }
}

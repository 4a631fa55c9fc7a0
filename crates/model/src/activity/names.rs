//! Interned names of slices, tracks, counters, interrupt sources, devices and files.

use std::sync::Arc;

use runlane_trace::base::limits;
use runlane_trace::base::secrets::TextKind;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NameId(pub u32);

impl NameId {
    /// The id as an index, which is below [`Names::count`].
    pub fn at(self) -> usize {
        self.0 as usize
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Names {
    list: Vec<Arc<str>>,
    /// Finds a name's id while the activity is built. A name with a credential is here both masked and unmasked.
    ids: FxHashMap<Arc<str>, NameId>,
}

impl Names {
    /// Interns `name`, with any credentials in it masked. Returns `None` for a new name beyond the limit on names.
    pub(super) fn add(&mut self, name: &str) -> Option<NameId> {
        if let Some(&known) = self.ids.get(name) {
            return Some(known);
        }
        if self.ids.len() >= limits::NAMES {
            return None;
        }
        let masked = TextKind::Message.masked(name);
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

    /// Frees the lookup table, and the unmasked names with it. No name may be added afterwards.
    pub(super) fn seal(&mut self) {
        self.ids = FxHashMap::default();
    }

    pub fn get(&self, id: NameId) -> &str {
        &self.list[id.at()]
    }

    pub fn count(&self) -> usize {
        self.list.len()
    }

    /// For each name, by id, whether it contains `text`, ignoring case.
    pub fn having(&self, text: &str) -> Vec<bool> {
        let lowercase = text.to_lowercase();
        self.list
            .iter()
            .map(|name| lowercase.is_empty() || name.to_lowercase().contains(&lowercase))
            .collect()
    }
}

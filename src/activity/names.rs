//! Each distinct name, stored once.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::base::limits;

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
    /// `None` for a new one beyond the limit.
    pub(super) fn add(&mut self, name: &str) -> Option<NameId> {
        if let Some(&known) = self.ids.get(name) {
            return Some(known);
        }
        let (id, name) = (NameId(self.list.len() as u32), Arc::<str>::from(name));
        (self.list.len() < limits::NAMES).then(|| {
            self.list.push(Arc::clone(&name));
            *self.ids.entry(name).or_insert(id)
        })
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

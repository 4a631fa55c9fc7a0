//! What is known of each task, by its tid.

use super::Known;
use crate::base::tid_table::TidTable;

#[derive(Default)]
pub struct Tasks {
    places: TidTable,
    known: Vec<Known>,
    /// Beside `known`.
    ids: Vec<i32>,
}

impl Tasks {
    pub fn len(&self) -> usize {
        self.known.len()
    }

    #[inline]
    pub fn get(&self, id: i32) -> Option<&Known> {
        Some(&self.known[self.places.get(id as u32)? as usize])
    }

    /// A task that is new starts out with nothing known.
    #[inline(always)]
    pub fn entry(&mut self, id: i32) -> &mut Known {
        let place = self.places.get(id as u32).unwrap_or_else(|| self.add(id));
        &mut self.known[place as usize]
    }

    #[cold]
    fn add(&mut self, id: i32) -> u32 {
        let place = self.known.len() as u32;
        self.places.insert(id as u32, place);
        self.known.push(Known::default());
        self.ids.push(id);
        place
    }

    pub fn iter(&self) -> impl Iterator<Item = (i32, &Known)> {
        self.ids.iter().copied().zip(&self.known)
    }

    pub fn exchange(&mut self, one: i32, other: i32) {
        self.places.exchange(one as u32, other as u32);
        for id in [one, other] {
            if let Some(place) = self.places.get(id as u32) {
                self.ids[place as usize] = id;
            }
        }
    }
}

//! A growable list of fixed-size values. It is kept in [`Pages`] of 4 KB, which move to a temporary file one by one
//! when memory is short.

use std::hint::cold_path;
use std::marker::PhantomData;
use std::ops::Range;

use runlane_trace::os::mapped::PAGE_BYTES;
use runlane_trace::os::pages::Pages;
use serde::{Deserialize, Serialize};

/// A value that always takes the same number of bytes.
pub trait Fixed: Copy {
    const BYTES: usize;

    /// Appends exactly [`Self::BYTES`] bytes to `out`.
    fn write(self, out: &mut Vec<u8>);
    /// `bytes` are exactly those that [`Self::write`] appended.
    fn read(bytes: &[u8]) -> Self;
}

macro_rules! fixed_numbers {
    ($($number:ty),*) => {$(
        impl Fixed for $number {
            const BYTES: usize = size_of::<$number>();

            #[inline]
            fn write(self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_le_bytes());
            }

            #[inline]
            fn read(bytes: &[u8]) -> $number {
                <$number>::from_le_bytes(bytes.try_into().expect("it has that length"))
            }
        }
    )*};
}

fixed_numbers!(u16, u32, u64);

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Column<Value> {
    pages: Pages,
    values: PhantomData<Value>,
}

impl<Value> Default for Column<Value> {
    fn default() -> Self {
        Column { pages: Pages::default(), values: PhantomData }
    }
}

impl<Value: Fixed> Column<Value> {
    const PER_PAGE: usize = PAGE_BYTES / Value::BYTES;

    #[inline]
    pub fn len(&self) -> usize {
        self.pages.sealed_count() * Self::PER_PAGE + self.pages.open.len() / Value::BYTES
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn push(&mut self, value: Value) {
        self.pages.make_room(Value::BYTES);
        value.write(&mut self.pages.open);
    }

    pub fn pop(&mut self) -> Option<Value> {
        let last = self.last()?;
        self.pages.reopen();
        self.pages.open.truncate(self.pages.open.len() - Value::BYTES);
        Some(last)
    }

    #[inline]
    pub fn last(&self) -> Option<Value> {
        self.len().checked_sub(1).map(|last| self.get(last))
    }

    #[inline]
    pub fn get(&self, index: usize) -> Value {
        let page = self.pages.page(index / Self::PER_PAGE);
        let offset = index % Self::PER_PAGE * Value::BYTES;
        Value::read(&page[offset..][..Value::BYTES])
    }

    /// The values from index `first` to the end.
    #[inline]
    pub fn iter_from(&self, first: usize) -> impl Iterator<Item = Value> {
        let mut page = first / Self::PER_PAGE;
        let mut rest = &self.pages.page(page)[first % Self::PER_PAGE * Value::BYTES..];
        std::iter::from_fn(
            #[inline(always)]
            move || {
                if rest.is_empty() {
                    cold_path();
                    page += 1;
                    rest = self.pages.page(page);
                }
                rest.split_off(..Value::BYTES).map(Value::read)
            },
        )
    }

    /// Like [`slice::partition_point`], within `indices`: the first index whose value fails `is_before`, or else the
    /// end of the range.
    #[inline]
    pub fn partition_point(&self, mut indices: Range<usize>, is_before: impl Fn(Value) -> bool) -> usize {
        while !indices.is_empty() {
            let middle = indices.start.midpoint(indices.end);
            if is_before(self.get(middle)) {
                indices.start = middle + 1;
            } else {
                indices.end = middle;
            }
        }
        indices.start
    }

    /// Frees spare capacity.
    pub fn shrink(&mut self) {
        self.pages.shrink();
    }

    pub fn heap_bytes(&self) -> usize {
        self.pages.heap_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_answers_as_a_vector_does_across_its_pages() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut column = Column::<u64>::default();
        let mut plain = Vec::new();
        for round in 0..200 {
            let page = Column::<u64>::PER_PAGE;
            let [pushed, popped] = [3, 2].map(|pages| random.choice([0, 1, page, pages * page - 1]).unwrap());
            for _ in 0..pushed {
                column.push(round);
                plain.push(round);
            }
            for _ in 0..popped {
                assert_eq!(column.pop(), plain.pop());
            }
            let first = random.usize(..=plain.len());
            let sought = random.u64(..=round);
            assert!(column.iter_from(first).eq(plain[first..].iter().copied()));
            assert_eq!(
                column.partition_point(0..column.len(), |value| value < sought),
                plain.partition_point(|&value| value < sought)
            );
        }
    }
}

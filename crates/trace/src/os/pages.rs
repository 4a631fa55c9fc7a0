//! Bytes that grow at their end, in pages that go into a temporary file when memory is short.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;

use crate::os::mapped::PAGE_BYTES;
use crate::os::overflow::{self, Filed};

enum Page {
    Own(Box<[u8]>),
    Filed(Filed),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Pages {
    sealed: Vec<Page>,
    /// The last page. Call [`Self::make_room`] before adding to it.
    #[serde(with = "serde_bytes")]
    pub open: Vec<u8>,
}

impl Pages {
    /// For up to so many bytes that must lie together. Returns the address that they will have.
    #[inline]
    pub fn make_room(&mut self, bytes: usize) -> usize {
        if self.open.len() + bytes > PAGE_BYTES {
            self.seal_open();
        }
        self.sealed.len() * PAGE_BYTES + self.open.len()
    }

    #[cold]
    fn seal_open(&mut self) {
        self.sealed.push(Page::new(&self.open));
        self.open.clear();
    }

    /// Makes the last sealed page the open one, if that is empty.
    pub fn reopen(&mut self) {
        if let Some(last) = self.sealed.pop_if(|_| self.open.is_empty()) {
            self.open.extend(last.bytes());
        }
    }

    pub fn sealed_count(&self) -> usize {
        self.sealed.len()
    }

    /// Empty beyond the open one.
    #[inline]
    pub fn page(&self, number: usize) -> &[u8] {
        match self.sealed.get(number) {
            Some(page) => page.bytes(),
            None if number == self.sealed.len() => &self.open,
            None => &[],
        }
    }

    /// To the end of its page.
    #[inline]
    pub fn bytes_from(&self, address: usize) -> &[u8] {
        &self.page(address / PAGE_BYTES)[address % PAGE_BYTES..]
    }

    pub fn shrink(&mut self) {
        self.sealed.shrink_to_fit();
        self.open.shrink_to_fit();
    }

    pub fn heap_bytes(&self) -> usize {
        let own = self.sealed.iter().map(|page| if let Page::Own(bytes) = page { bytes.len() } else { 0 });
        own.sum::<usize>() + size_of_val(&self.sealed[..]) + self.open.capacity()
    }
}

impl Page {
    fn new(bytes: &[u8]) -> Page {
        overflow::offer(bytes).map_or_else(|| Page::Own(bytes.into()), Page::Filed)
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        match self {
            Page::Own(bytes) => bytes,
            Page::Filed(filed) => filed.bytes(),
        }
    }
}

impl Serialize for Page {
    fn serialize<Out: Serializer>(&self, out: Out) -> Result<Out::Ok, Out::Error> {
        out.serialize_bytes(self.bytes())
    }
}

impl<'a> Deserialize<'a> for Page {
    fn deserialize<Input: Deserializer<'a>>(input: Input) -> Result<Page, Input::Error> {
        ByteBuf::deserialize(input).map(|bytes| Page::new(&bytes))
    }
}

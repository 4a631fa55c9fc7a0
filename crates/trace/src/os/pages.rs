//! An append-only byte buffer in pages of 4 KB. When memory is short, full pages go one by one into a temporary file.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;

use crate::os::mapped::PAGE_BYTES;
use crate::os::overflow::{self, SpilledPiece};

enum Page {
    InMemory(Box<[u8]>),
    Spilled(SpilledPiece),
}

/// The buffer. A byte's *address* is its page's number times [`PAGE_BYTES`], plus its offset in the page.
#[derive(Default, Serialize, Deserialize)]
pub struct Pages {
    /// The finished pages, which may be shorter than [`PAGE_BYTES`].
    sealed: Vec<Page>,
    /// The last page. Call [`Self::make_room`] before adding to it.
    #[serde(with = "serde_bytes")]
    pub open: Vec<u8>,
}

impl Pages {
    /// Starts a new page unless `bytes` more fit into the open page. Returns the address of the next byte.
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

    /// If the open page is empty, makes the last sealed page the open page again.
    pub fn reopen(&mut self) {
        if self.open.is_empty()
            && let Some(last) = self.sealed.pop()
        {
            self.open.extend(last.bytes());
        }
    }

    pub fn sealed_count(&self) -> usize {
        self.sealed.len()
    }

    /// The bytes of a page. Pages after the open page are empty.
    #[inline]
    pub fn page(&self, number: usize) -> &[u8] {
        match self.sealed.get(number) {
            Some(page) => page.bytes(),
            None if number == self.sealed.len() => &self.open,
            None => &[],
        }
    }

    /// The bytes from `address` to the end of its page.
    #[inline]
    pub fn bytes_from(&self, address: usize) -> &[u8] {
        &self.page(address / PAGE_BYTES)[address % PAGE_BYTES..]
    }

    pub fn shrink(&mut self) {
        self.sealed.shrink_to_fit();
        self.open.shrink_to_fit();
    }

    pub fn heap_bytes(&self) -> usize {
        let page_bytes = |page: &Page| match page {
            Page::InMemory(bytes) => bytes.len(),
            Page::Spilled(_) => 0,
        };
        self.sealed.iter().map(page_bytes).sum::<usize>()
            + size_of_val(&self.sealed[..])
            + self.open.capacity()
    }
}

impl Page {
    fn new(bytes: &[u8]) -> Page {
        match overflow::offer(bytes) {
            Some(piece) => Page::Spilled(piece),
            None => Page::InMemory(bytes.into()),
        }
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        match self {
            Page::InMemory(bytes) => bytes,
            Page::Spilled(piece) => piece.bytes(),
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

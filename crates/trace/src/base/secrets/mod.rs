//! Finds and masks credentials in command lines and markers, so that they are neither shown nor exported.
//!
//! A credential is recognised by the ways in which programs take one: under a name such as `password` (`names`), after
//! a flag of a known program (`programs`), in a URL or a header, or by its issuer's prefix. `search` applies these
//! rules. A password that stands alone among the arguments is not found.

mod names;
mod programs;
mod search;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Map, Value};

const MASK: &[u8] = b"***";

static ARE_KEPT: AtomicBool = AtomicBool::new(false);

/// Turns all masking off, for the rest of the process.
pub fn keep() {
    ARE_KEPT.store(true, Relaxed);
}

/// Whether masking has been turned off with [`keep`].
pub fn are_kept() -> bool {
    ARE_KEPT.load(Relaxed)
}

/// The kind of text that is searched, which decides how eagerly a name is taken for a credential's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TextKind {
    /// Arguments separated by NULs, or by spaces if there is no NUL.
    CommandLine,
    /// A marker or an event's field. Words such as `key` are too common there to mean a credential.
    Message,
}

impl TextKind {
    /// Returns `text` with `***` in place of each credential.
    pub fn masked_bytes(self, text: &[u8]) -> Cow<'_, [u8]> {
        let secrets = self.secrets_in(text);
        if secrets.is_empty() {
            return Cow::Borrowed(text);
        }
        let mut masked = Vec::new();
        let mut copied_to = 0;
        for secret in secrets {
            masked.extend(&text[copied_to..secret.start]);
            masked.extend(MASK);
            copied_to = secret.end;
        }
        masked.extend(&text[copied_to..]);
        Cow::Owned(masked)
    }

    pub fn masked(self, text: &str) -> Cow<'_, str> {
        match self.masked_bytes(text.as_bytes()) {
            Cow::Borrowed(_) => Cow::Borrowed(text),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
        }
    }

    pub fn mask(self, text: &mut String) {
        if let Cow::Owned(masked) = self.masked(text) {
            *text = masked;
        }
    }

    /// Masks the credentials in each string of a JSON value, as [`Self::mask_members`] does for an object.
    pub fn mask_json(self, value: &mut Value) {
        match value {
            Value::String(text) => self.mask(text),
            Value::Array(items) => {
                for item in items {
                    self.mask_json(item);
                }
            }
            Value::Object(members) => self.mask_members(members),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// Masks the whole of each string member that is named like a credential, and searches the other members.
    pub fn mask_members(self, members: &mut Map<String, Value>) {
        for (name, value) in members {
            match value {
                Value::String(text) if self.is_secret_field(name.as_bytes(), text.as_bytes()) => {
                    *text = String::from_utf8_lossy(MASK).into_owned();
                }
                _ => self.kind_of_field(name.as_bytes()).mask_json(value),
            }
        }
    }

    /// Like [`Self::mask_in_place`], for the value of the field called `name`.
    pub fn mask_field_in_place(self, name: &[u8], value: &mut [u8]) {
        if self.is_secret_field(name, value) {
            value.fill(b'*');
        } else {
            self.kind_of_field(name).mask_in_place(value);
        }
    }

    /// Whether the field's whole value is a credential.
    fn is_secret_field(self, name: &[u8], value: &[u8]) -> bool {
        !are_kept() && (names::is_header(name) || names::is_credential(self, name, value))
    }

    /// What kind of text a field with this name holds.
    fn kind_of_field(self, name: &[u8]) -> TextKind {
        if names::is_command_line_field(name) { TextKind::CommandLine } else { self }
    }

    /// Like [`Self::mask_in_place`], for one command whose arguments lie at the ranges `words` of `record`.
    pub fn mask_words_in_place(self, record: &mut [u8], words: &[Range<usize>]) {
        let mut joined = Vec::new();
        for word in words {
            joined.extend_from_slice(&record[word.clone()]);
            joined.push(0);
        }
        // Drops the last NUL. A lone word is often a whole command line, and only without a NUL is it split at spaces.
        joined.pop();
        self.mask_in_place(&mut joined);
        let mut start = 0;
        for word in words {
            record[word.clone()].copy_from_slice(&joined[start..start + word.len()]);
            start += word.len() + 1;
        }
    }

    /// Overwrites each byte of each credential with `*`, for a record whose length must not change.
    pub fn mask_in_place(self, text: &mut [u8]) {
        for secret in self.secrets_in(text) {
            text[secret].fill(b'*');
        }
    }

    /// Like [`Self::mask_in_place`], for little-endian UTF-16.
    pub fn mask_utf16_in_place(self, text: &mut [u8]) {
        let units = text.as_chunks_mut::<2>().0;
        // One byte for each code unit, so that offsets match. Any unit beyond Latin-1 counts as a letter.
        let narrowed: Vec<u8> = units.iter().map(|&[low, high]| if high == 0 { low } else { b'x' }).collect();
        for secret in self.secrets_in(&narrowed) {
            units[secret].fill([b'*', 0]);
        }
    }

    /// The byte ranges of the credentials in `text`, in order and without overlaps.
    pub fn secrets_in(self, text: &[u8]) -> Vec<Range<usize>> {
        // Most markers have none of the punctuation that the rules for messages look for.
        let is_plain_message = self == TextKind::Message
            && !text.iter().any(|byte| matches!(byte, b'=' | b':' | b'-' | b'_' | b'.'));
        if is_plain_message || are_kept() {
            return Vec::new();
        }
        search::secrets_in(self, text)
    }
}

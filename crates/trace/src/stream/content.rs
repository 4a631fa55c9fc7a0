//! What a trace holds: an outline, which is always at hand, and the index and reader, which may be made only when needed.

use std::io;
use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::event::Kinds;
use crate::format::digest::Digest;
use crate::format::reader::{Format, Reader};
use crate::format::{self, Unwrapped};
use crate::os::cache::Stamp;
use crate::os::source::Source;
use crate::stored::block::Stored;

/// While another thread makes the index, it is looked this often whether to stop waiting.
const PATIENCE: Duration = Duration::from_millis(20);

/// With a timeline, it is all that most answers need. So a second look need not read the file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Outline {
    format_id: String,
    /// In an archive, or compressed.
    pub is_wrapped: bool,
    pub is_page: bool,
    pub stored: Stored,
    pub notes: Vec<String>,
    pub advice: Option<String>,
    pub wall_offset: Option<i64>,
    pub unplaced_loss: u64,
    pub has_modules: bool,
    pub has_unseen_activity: bool,
    has_stacks: bool,
    has_switch_stacks: bool,
}

impl Outline {
    /// It takes the index's `stored`.
    fn of(unwrapped: &mut Unwrapped) -> Outline {
        let index = &mut unwrapped.opened.index;
        let reader = &unwrapped.opened.reader;
        Outline {
            format_id: unwrapped.format.id.to_owned(),
            is_wrapped: !unwrapped.layers.is_empty(),
            stored: std::mem::take(&mut index.stored),
            is_page: index.is_page,
            notes: index.notes.clone(),
            advice: index.advice.clone(),
            wall_offset: index.wall_offset,
            unplaced_loss: index.unplaced_loss,
            has_modules: index.chunks.iter().any(|chunk| chunk.kinds.any_of(Kinds::MODULES)),
            has_unseen_activity: reader.has_unseen_activity(),
            has_stacks: reader.has_stacks(),
            has_switch_stacks: reader.has_switch_stacks(),
        }
    }

    /// Whether a save of marks changes only the end of the file.
    pub fn takes_marks_in_place(&self) -> bool {
        self.stored.replaceable_trailer().is_some() && !self.is_wrapped
    }

    /// Of the same file after such saves. `None` if they may have moved anything.
    pub fn with_marks_of(self, file: &Source) -> Option<Outline> {
        let format = format::by_id(&self.format_id).filter(|_| self.takes_marks_in_place())?;
        let stored = (format.read_trailer)(file).ok().filter(|now| now.identity == self.stored.identity)?;
        Some(Outline { stored, ..self })
    }
}

/// What an earlier look made of a file.
pub struct Remembered {
    pub outline: Outline,
    /// The bytes of a [`Digest`].
    pub digest: Source,
    /// Of the file now. After any write to it, the digest is not used.
    pub stamp: Stamp,
}

enum Look {
    /// With the bytes of its digest, until they are stored.
    First(Mutex<Vec<u8>>),
    Later {
        digest: Source,
        stamp: Stamp,
    },
}

struct Indexed {
    unwrapped: Unwrapped,
    /// Of the bytes that no save of marks changes, to notice that they were overwritten.
    fingerprint: u64,
}

pub struct Content {
    pub format: &'static Format,
    pub outline: Outline,
    look: Look,
    /// As it lies on disk.
    pub file: Source,
    indexed: OnceLock<Indexed>,
    indexing: Mutex<()>,
}

fn lasting_fingerprint(unwrapped: &Unwrapped, stored: &Stored) -> io::Result<u64> {
    match stored.trailer {
        Some(trailer) => trailer.fingerprint(&unwrapped.source, trailer.content_end),
        None => unwrapped.source.fingerprint(),
    }
}

fn overwritten() -> io::Error {
    io::Error::other("the trace was overwritten or cut short after it was opened; open it again")
}

impl Content {
    pub fn indexed(file: &Source, mut unwrapped: Unwrapped, digest: Digest) -> io::Result<Content> {
        let outline = Outline::of(&mut unwrapped);
        Ok(Content {
            format: unwrapped.format,
            indexed: Indexed { fingerprint: lasting_fingerprint(&unwrapped, &outline.stored)?, unwrapped }
                .into(),
            outline,
            look: Look::First(digest.into_bytes().into()),
            file: file.clone(),
            indexing: Mutex::default(),
        })
    }

    pub fn remembered(file: &Source, Remembered { outline, digest, stamp }: Remembered) -> Option<Content> {
        Some(Content {
            format: format::by_id(&outline.format_id)?,
            outline,
            look: Look::Later { digest, stamp },
            file: file.clone(),
            indexed: OnceLock::new(),
            indexing: Mutex::default(),
        })
    }

    /// If it is remembered, the first call unpacks and indexes the file.
    pub fn unwrapped(&self, monitor: &Monitor) -> Fallible<&Unwrapped> {
        loop {
            if let Some(known) = self.already_unwrapped() {
                return Ok(known);
            }
            if let Some(_alone) = self.indexing.try_lock_for(PATIENCE)
                && self.indexed.get().is_none()
            {
                let made = self.index(monitor)?;
                return Ok(&self.indexed.get_or_init(|| made).unwrapped);
            }
            monitor.reach(0)?;
        }
    }

    pub fn already_unwrapped(&self) -> Option<&Unwrapped> {
        self.indexed.get().map(|indexed| &indexed.unwrapped)
    }

    fn recalled_digest(&self) -> Option<Digest> {
        let Look::Later { digest, stamp } = &self.look else { return None };
        if Stamp::of(&self.file.file().metadata().ok()?) != *stamp {
            return None;
        }
        Some(Digest::Recalled { bytes: digest.bytes(0, digest.len()).ok()?, taken: 0 })
    }

    fn index(&self, monitor: &Monitor) -> Fallible<Indexed> {
        let mut digest = self.recalled_digest().unwrap_or_default();
        // Marks may have been saved at its end meanwhile.
        let unwrapped = format::open(&self.file.as_it_is_now()?, None, &mut digest, monitor)?;
        if unwrapped.opened.index.stored.identity != self.outline.stored.identity {
            return Err(overwritten().into());
        }
        if self.outline.has_stacks {
            unwrapped.opened.reader.expect_stacks();
        }
        Ok(Indexed { fingerprint: lasting_fingerprint(&unwrapped, &self.outline.stored)?, unwrapped })
    }

    fn reader(&self) -> Option<&dyn Reader> {
        self.already_unwrapped().map(|unwrapped| &*unwrapped.opened.reader)
    }

    /// As [`Reader::has_stacks`].
    pub fn has_stacks(&self) -> bool {
        self.reader().map_or(self.outline.has_stacks, Reader::has_stacks)
    }

    pub fn has_switch_stacks(&self) -> bool {
        self.reader().map_or(self.outline.has_switch_stacks, Reader::has_switch_stacks)
    }

    /// A remembered outline knows already.
    pub fn expect_stacks(&self) {
        self.reader().inspect(|reader| reader.expect_stacks());
    }

    /// The outline with what a load has found, and the bytes of the digest, which it gives only once.
    ///
    /// `None` if they are remembered already, and for a cut, whose plan only its block can store.
    pub fn take_what_to_remember(&self) -> Option<(Outline, Vec<u8>)> {
        let Look::First(digest) = &self.look else { return None };
        self.outline.stored.cut.is_none().then(|| {
            let has_stacks = self.has_stacks();
            let has_switch_stacks = self.has_switch_stacks();
            (
                Outline { has_stacks, has_switch_stacks, ..self.outline.clone() },
                std::mem::take(&mut *digest.lock()),
            )
        })
    }

    /// Fails if the file was overwritten in place since it was indexed, so that a copy would be of something else.
    pub fn check_unchanged(&self) -> io::Result<()> {
        match self.indexed.get() {
            Some(Indexed { unwrapped, fingerprint })
                if lasting_fingerprint(unwrapped, &self.outline.stored)? != *fingerprint =>
            {
                Err(overwritten())
            }
            _ => Ok(()),
        }
    }
}

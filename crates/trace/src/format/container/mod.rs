//! Wrappings around a trace: compressors, archives, atrace's zlib stream, Chrome's JSON, and UTF-16.
//!
//! | File | Its job |
//! |---|---|
//! | `wrapping` | Recognises a wrapping, and puts it back around a changed trace |
//! | `unpack` | Takes a wrapping off |
//! | `archive`, `codec`, `chrome` | zip and tar; gzip, zstd, xz and bzip2; Chrome's JSON |

mod archive;
mod chrome;
mod codec;
mod unpack;
mod wrapping;

pub use archive::{Archive, ArchiveEntry};
pub use chrome::is_chrome_json;
pub use codec::Codec;
pub use unpack::Unpacker;
pub use wrapping::{Container, HEAD_BYTES, Layer, Wrapping, find_chrome_text, recognise};

//! Android's `android_fs` events, which give the path of the file that a thread reads, writes or syncs.
//!
//! A start and its end are paired by the file's inode and the offset, since a read may end in an interrupt.

use super::{Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};
use crate::event::Kinds;
use crate::format::linux::KernelEvent;
use crate::format::linux::printed::word_after;
use crate::format::linux::scanner::Scanner;
use crate::format::payloads::Payloads;
use crate::format::step::{ActivityStep, FileCall, key_of};

type Build = fn(&Values, &mut Payloads) -> Option<KernelEvent>;

const TRANSFER_START: &[FieldSpec] =
    &[FieldSpec::number("ino", 4), FieldSpec::number("offset", 5), FieldSpec::text("pathbuf", 6)];
const TRANSFER_END: &[FieldSpec] = &[FieldSpec::number("ino", 2), FieldSpec::number("offset", 3)];
/// A sync has no offset, so its slot stays empty.
const SYNC_FIELDS: &[FieldSpec] =
    &[FieldSpec::number("ino", 3), FieldSpec::number("", 0).optional(), FieldSpec::text("pathbuf", 4)];

const fn definition(
    name: &'static str,
    perfetto_field: u32,
    specs: &'static [FieldSpec],
    build: Build,
) -> Definition {
    Definition {
        system: "android_fs",
        name,
        perfetto_field,
        kinds: Kinds::CALLS,
        decoding: Decoding::Fields(FieldDecoder { specs, from_text, build }),
    }
}

pub static READ_START: Definition =
    definition("android_fs_dataread_start", 432, TRANSFER_START, |values, payloads| {
        start(FileCall::Read, values, payloads)
    });
pub static READ_END: Definition =
    definition("android_fs_dataread_end", 431, TRANSFER_END, |values, _| end(FileCall::Read, values));
pub static WRITE_START: Definition =
    definition("android_fs_datawrite_start", 434, TRANSFER_START, |values, payloads| {
        start(FileCall::Write, values, payloads)
    });
pub static WRITE_END: Definition =
    definition("android_fs_datawrite_end", 433, TRANSFER_END, |values, _| end(FileCall::Write, values));
pub static SYNC_START: Definition =
    definition("android_fs_fsync_start", 436, SYNC_FIELDS, |values, payloads| {
        start(FileCall::Sync, values, payloads)
    });
pub static SYNC_END: Definition =
    definition("android_fs_fsync_end", 435, TRANSFER_END, |values, _| end(FileCall::Sync, values));

/// Parses `entry_name /a/b, offset 0, bytes 4096, cmdline x, pid 7, i_size 9, ino 12`, of which an end has only some.
fn from_text(body: Scanner) -> Option<Values> {
    let word = |key: &[u8]| word_after(body, key).map(|word| word.strip_suffix(b",").unwrap_or(word));
    let number = |key: &[u8]| Some(Value::Number(str::from_utf8(word(key)?).ok()?.parse().ok()?));
    let path = word(b"entry_name ").map_or(Value::Absent, Value::Text);
    Some(Values::new(&[number(b"ino ")?, number(b"offset ").unwrap_or_default(), path]))
}

fn key(call: FileCall, Values([inode, offset, ..]): &Values) -> u64 {
    key_of((call, inode.or_zero(), if call == FileCall::Sync { 0 } else { offset.or_zero() }))
}

fn start(call: FileCall, values: &Values, payloads: &mut Payloads) -> Option<KernelEvent> {
    let Values([_, _, path, ..]) = values;
    Some(KernelEvent::Step(ActivityStep::FileAccess {
        key: key(call, values),
        call,
        path: payloads.add(path.string()),
    }))
}

fn end(call: FileCall, values: &Values) -> Option<KernelEvent> {
    Some(KernelEvent::Step(ActivityStep::FileAccessEnd { key: key(call, values) }))
}

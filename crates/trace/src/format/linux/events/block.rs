//! `block_rq_issue` and `block_rq_complete`: a request goes to a block device, or comes back from it.
//!
//! Each event becomes a *step*: one end of a disk request, which is paired with the other later.

use super::{Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};
use crate::event::{DiskOperation, Kinds};
use crate::format::linux::KernelEvent;
use crate::format::linux::printed::{number_after, word_after};
use crate::format::linux::scanner::Scanner;
use crate::format::step::ActivityStep;

pub const SECTOR_BYTES: u64 = 512;
/// A kernel device number has the minor number in this many low bits, and the major number above them.
pub const MINOR_BITS: u32 = 20;

const SPECS: &[FieldSpec] = &[
    FieldSpec::number("dev", 1),
    FieldSpec::number("sector", 2),
    FieldSpec::number("nr_sector", 3),
    FieldSpec::text("rwbs", 5),
];

pub static ISSUE: Definition = Definition {
    system: "block",
    name: "block_rq_issue",
    perfetto_field: 45,
    kinds: Kinds::DISK,
    decoding: Decoding::Fields(FieldDecoder {
        specs: SPECS,
        from_text,
        build: |Values([device, sector, sectors, flags, ..]), _| {
            let device = device.or_zero();
            let sector = sector.or_zero();
            let bytes = sectors.or_zero().saturating_mul(SECTOR_BYTES);
            Some(KernelEvent::Step(ActivityStep::DiskIssue {
                device,
                sector,
                bytes,
                operation: operation(flags.string()),
            }))
        },
    }),
};

pub static COMPLETE: Definition = Definition {
    system: "block",
    name: "block_rq_complete",
    perfetto_field: 125,
    kinds: Kinds::DISK,
    decoding: Decoding::Fields(FieldDecoder {
        specs: SPECS,
        from_text,
        build: |Values([device, sector, sectors, flags, ..]), _| {
            let device = device.or_zero();
            let sector = sector.or_zero();
            let sectors = sectors.or_zero();
            Some(KernelEvent::Step(ActivityStep::DiskCompletion {
                device,
                sector,
                sectors,
                operation: operation(flags.string()),
            }))
        },
    }),
};

/// Interprets the `rwbs` field. An `F` before the operation's own letter asks for a flush first.
fn operation(flags: &[u8]) -> DiskOperation {
    match flags {
        [b'R', ..] | [b'F', b'R', ..] => DiskOperation::Read,
        [b'W', ..] | [b'F', b'W', ..] => DiskOperation::Write,
        [b'D', ..] | [b'F', b'D', ..] => DiskOperation::Discard,
        [b'F', ..] => DiskOperation::Flush,
        _ => DiskOperation::Other,
    }
}

/// Parses `254,0 WSM 4096 () 23134976 + 8 [dpkg]`, or raw `key=value` fields.
fn from_text(mut body: Scanner) -> Option<Values> {
    if body.0.starts_with(b"dev=") {
        let number = |key: &[u8]| number_after(body, key).map(Value::Number);
        return Some(Values::new(&[
            number(b"dev=")?,
            number(b"sector=")?,
            number(b"nr_sector=")?,
            Value::Text(word_after(body, b"rwbs=")?),
        ]));
    }
    let device = body.unsigned()? << MINOR_BITS | body.literal(b",")?.unsigned()?;
    let flags = body.spaces().take_while(|byte| byte != b' ');
    // Skips the byte count and the command in parentheses.
    body.take_while(|byte| byte != b')');
    let sector = str::from_utf8(body.literal(b") ")?.take_while(|byte| byte != b' ')).ok()?.parse().ok()?;
    let sectors = body.literal(b" + ")?.unsigned()?;
    Some(Values::new(&[
        Value::Number(device),
        Value::Number(sector),
        Value::Number(sectors),
        Value::Text(flags),
    ]))
}

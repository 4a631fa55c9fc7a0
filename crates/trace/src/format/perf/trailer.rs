//! Stores runlane's blocks, such as marks, at the end of a perf.data in file mode.
//!
//! Perfetto refuses a file with bytes after its last feature, so that feature's size is *stretched* over the blocks.
//! Most features give their own counts and lengths, and their readers never look further. Where the last feature is
//! read to its end, as simpleperf's are, the blocks become a feature of their own, which takes a rewrite.
//!
//! *Blocks* are runlane's own data, and *marks* are the user's comments on times. *File mode* is perf.data's layout for
//! files, as opposed to pipes. A *feature* is a numbered section of a perf.data's metadata.

use std::io;

use super::header::{FEATURE_MASK_AT, FILE_HEADER_BYTES, FeatureEntry, FeatureTable, SECTION_BYTES, feature};
use crate::format::reader::FilePiece;
use crate::os::source::Source;
use crate::stored::block::{Section, Stored, Trailer};

/// Whether a feature's readers stop at the end of its own content, so that more may follow within its size.
pub fn can_stretch(bit: u64) -> bool {
    bit < feature::FIRST_OF_SIMPLEPERF && !matches!(bit, feature::BUILD_IDS | feature::CPU_TOPOLOGY)
}

/// Reads the blocks, and works out how they can be replaced: by stretching the last feature, or by a rewrite.
pub fn read(file: &Source) -> io::Result<Stored> {
    let mut stored = Stored::from_trailer(file)?;
    let table = FeatureTable::read(file)?;
    let (Some(trailer), Some(last)) = (&mut stored.trailer, table.last()) else { return Ok(stored) };
    // `ends_with_last_feature` is false if the file was truncated, or if something unknown follows the last feature.
    let ends_with_last_feature = (table.end()..=trailer.content_end).contains(&last.bytes.start)
        && [trailer.content_end, trailer.marks_start, trailer.marks_end].contains(&last.bytes.end);
    if can_stretch(last.bit) {
        trailer.section = Some(Section {
            start: last.bytes.start,
            size_at: last.entry_at + 8,
            can_change: ends_with_last_feature,
        });
        stored.identity = trailer.fingerprint(file, trailer.content_end)?;
    } else if ends_with_last_feature && table.is_followed_only_by_features() {
        stored.needs_rewrite = true;
        stored.identity = file.fingerprint_of(std::slice::from_ref(&(FILE_HEADER_BYTES..table.start)))?;
    }
    Ok(stored)
}

/// The pieces of the file with its blocks in a feature of their own, or without that feature if there are no blocks.
///
/// `marks` replaces everything from the start of the stored marks on.
pub fn rewrite(file: &Source, trailer: Trailer, marks: Vec<u8>) -> io::Result<Vec<FilePiece>> {
    let table = FeatureTable::read(file)?;
    let block_bytes = trailer.marks_start - trailer.content_end + marks.len() as u64;
    let mut entries: Vec<FeatureEntry> =
        table.entries.iter().filter(|entry| entry.bit != feature::OURS).cloned().collect();
    if block_bytes > 0 {
        let bytes = trailer.content_end..trailer.content_end + block_bytes;
        entries.push(FeatureEntry { bit: feature::OURS, entry_at: 0, bytes });
    }
    entries.sort_by_key(|entry| entry.bit);

    let new_table_end = table.start + SECTION_BYTES * entries.len() as u64;
    let mut mask = [0_u8; 32];
    let mut new_table = Vec::new();
    for FeatureEntry { bit, bytes, .. } in &entries {
        mask[*bit as usize / 8] |= 1 << (bit % 8);
        new_table.extend((bytes.start - table.end() + new_table_end).to_le_bytes());
        new_table.extend((bytes.end - bytes.start).to_le_bytes());
    }
    Ok(vec![
        FilePiece::Keep(0..FEATURE_MASK_AT),
        FilePiece::New(mask.to_vec()),
        FilePiece::Keep(FILE_HEADER_BYTES..table.start),
        FilePiece::New(new_table),
        FilePiece::Keep(table.end()..trailer.marks_start),
        FilePiece::New(marks),
    ])
}

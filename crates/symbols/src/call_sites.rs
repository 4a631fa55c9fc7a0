//! Checks whether a return address on an x86-64 stack can belong to a call of a given function.
//!
//! A stack also holds return addresses that earlier calls left behind. This tells those from the live one.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;

use gimli::{BaseAddresses, EhFrameHdr, LittleEndian};

/// The opcode of a call that names its target, which follows as a 32-bit distance from the return address.
const DIRECT_CALL: u8 = 0xE8;
const DIRECT_CALL_BYTES: u64 = 5;

/// The calls and the functions of one binary. All addresses are those that it was linked for.
#[derive(Default)]
pub struct CallSites {
    path: PathBuf,
    text: Range<u64>,
    /// The address and the bytes of `.eh_frame_hdr`, which lists where each function starts.
    index: Option<(u64, Vec<u8>)>,
    file: OnceCell<Option<File>>,
    function_starts: OnceCell<Vec<u64>>,
}

fn function_starts((address, bytes): &(u64, Vec<u8>)) -> Option<Vec<u64>> {
    const ADDRESS_BYTES: u8 = 8;
    let bases = BaseAddresses::default().set_eh_frame_hdr(*address);
    let header = EhFrameHdr::new(bytes, LittleEndian).parse(&bases, ADDRESS_BYTES).ok()?;
    let table = header.table()?;
    let mut entries = table.iter(&bases);
    let mut starts = Vec::new();
    while let Some((start, _description)) = entries.next().ok()? {
        starts.push(start.pointer());
    }
    Some(starts)
}

impl CallSites {
    pub fn new(path: PathBuf, text: Range<u64>, index: Option<(u64, Vec<u8>)>) -> CallSites {
        CallSites { path, text, index, ..CallSites::default() }
    }

    /// The start of the function that holds `address`.
    pub fn function_at(&self, address: u64) -> Option<u64> {
        let starts = self
            .function_starts
            .get_or_init(|| self.index.as_ref().and_then(function_starts).unwrap_or_default());
        starts[..starts.partition_point(|&start| start <= address)].last().copied()
    }

    /// The function of this binary that the call before `return_address` names. `file_offset` is where that address
    /// lies in the file. `None` for a call through a pointer, or to another binary.
    pub fn called_before(&self, return_address: u64, file_offset: u64) -> Option<u64> {
        let mut file = self.file.get_or_init(|| File::open(&self.path).ok()).as_ref()?;
        let mut call = [0; DIRECT_CALL_BYTES as usize];
        file.seek(SeekFrom::Start(file_offset.checked_sub(DIRECT_CALL_BYTES)?)).ok()?;
        file.read_exact(&mut call).ok()?;
        let [DIRECT_CALL, distance @ ..] = call else { return None };
        let target = return_address.wrapping_add_signed(i32::from_le_bytes(distance).into());
        self.text.contains(&target).then_some(target)
    }
}

//! Writes a small ELF file that has a build id and a symbol table.

use super::perf::words;

/// Code lies at this offset of the file, and is linked for an address that is 0x1000 higher, as lld does it.
pub const CODE_AT: u64 = 0x1000;
pub const FUNCTION_BYTES: u64 = 0x80;
/// A gap follows each function.
pub const SPACING: u64 = 0x100;

/// The file offset of a place in the function with this number.
pub const fn within(function: u64) -> u64 {
    CODE_AT + function * SPACING + 0x10
}

pub fn write(build_id: [u8; 20], functions: &[&str]) -> Vec<u8> {
    let pair = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
    let address = CODE_AT + 0x1000;
    let code_bytes = SPACING * functions.len() as u64;
    let mut strings = b"\0.text\0.note.gnu.build-id\0.symtab\0.strtab\0".to_vec();
    let mut symbols = vec![0; 24];
    for (number, name) in (0..).zip(functions) {
        symbols.extend(words(&[
            pair(strings.len() as u32, 0x0001_0012),
            address + number * SPACING,
            FUNCTION_BYTES,
        ]));
        strings.extend(name.bytes().chain([0]));
    }
    let note = [&words(&[pair(4, 20)])[..], &3_u32.to_le_bytes(), b"GNU\0", &build_id, &[0; 4]].concat();
    let note_at = CODE_AT + code_bytes;
    let symbols_at = note_at + 40;
    let strings_bytes = strings.len() as u64;
    let strings_at = symbols_at + symbols.len() as u64;
    strings.resize(strings.len().next_multiple_of(8), 0);
    let sections = [
        [0; 8],
        [pair(1, 1), 6, address, CODE_AT, code_bytes, 0, 16, 0],
        [pair(7, 7), 2, 0, note_at, 36, 0, 4, 0],
        [pair(26, 2), 0, 0, symbols_at, symbols.len() as u64, pair(4, 1), 8, 24],
        [pair(34, 3), 0, 0, strings_at, strings_bytes, 0, 1, 0],
    ];
    let header = [
        pair(0x003E_0003, 1),
        0,
        64,
        strings_at + strings.len() as u64,
        pair(0, 56 << 16 | 64),
        pair(64 << 16 | 1, 4 << 16 | 5),
    ];
    let segment = [pair(1, 5), CODE_AT, address, address, code_bytes, code_bytes, 0x1000];
    let mut out = [&b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0"[..], &words(&header), &words(&segment)].concat();
    out.resize(note_at as usize, 0);
    [out, note, symbols, strings, words(sections.as_flattened())].concat()
}

//! What the recorder needs from a running program's binary to find its way in that program's memory.

use std::ops::Range;
use std::path::Path;

use object::{Object, ObjectSegment, ObjectSymbol};
use runlane_trace::base::contained::contained;

use super::elf::Elf;
use super::go::{self, GoroutineLayout};

pub struct ProgramFile {
    elf: Elf,
    /// What to add to an address that the file was linked for, wrapping, to get the address in the process.
    bias: u64,
}

impl ProgramFile {
    /// `start` is the address at which the process has mapped the start of the file.
    pub fn open(path: &Path, start: u64) -> Option<ProgramFile> {
        let open = || {
            let elf = Elf::open(path).ok()?;
            let file = elf.parsed().ok()?;
            let first = file.segments().next().filter(|_| file.is_64())?;
            let bias = start.wrapping_sub(first.address().wrapping_sub(first.file_range().0));
            Some(ProgramFile { elf, bias })
        };
        contained(open)?
    }

    /// Where each of the exported symbols `names` lies in the process.
    pub fn exports<const COUNT: usize>(&self, names: [&str; COUNT]) -> [Option<Range<u64>>; COUNT] {
        let mut found = [const { None }; COUNT];
        contained(|| {
            let Ok(file) = self.elf.parsed() else { return };
            for symbol in file.dynamic_symbols().filter(|symbol| symbol.is_definition()) {
                let name = symbol.name_bytes().unwrap_or_default();
                if let Some(index) = names.iter().position(|wanted| wanted.as_bytes() == name) {
                    let start = symbol.address().wrapping_add(self.bias);
                    found[index] = Some(start..start.saturating_add(symbol.size()));
                }
            }
        });
        found
    }

    pub fn is_go(&self) -> bool {
        contained(|| self.elf.parsed().is_ok_and(|file| go::is_go(&file))) == Some(true)
    }

    /// `None` unless it is a Go program with its debug information.
    pub fn goroutine_layout(&self) -> Option<GoroutineLayout> {
        contained(|| GoroutineLayout::of(&self.elf.parsed().ok()?, self.bias))?
    }
}

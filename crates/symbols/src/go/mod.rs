//! Reads Go programs: their functions and lines from the `table` that even a stripped one has, and the `layout` of
//! their goroutines from their debug information.

mod layout;
mod table;

use object::Object;

pub use layout::GoroutineLayout;
pub use table::FunctionTable;

use super::elf::ParsedElf;

pub fn is_go(file: &ParsedElf) -> bool {
    file.section_by_name(".go.buildinfo").is_some() || file.section_by_name(".gopclntab").is_some()
}

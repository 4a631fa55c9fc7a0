//! Looks up function names by address, in a binary's symbol table or in the kernel's `kallsyms`.

use std::ops::Range;

use super::{Frame, Module, Symbol, Symbols};

/// Symbols with their address ranges. Add them all, call [`Self::sorted`], and then look them up.
#[derive(Default)]
pub struct SymbolList {
    entries: Vec<SymbolEntry>,
    /// All the names in one string, since a kernel has some hundred thousand.
    names: String,
}

struct SymbolEntry {
    addresses: Range<u64>,
    /// Where the name lies in [`SymbolList::names`].
    name: Range<usize>,
}

impl SymbolList {
    /// Adds a symbol. A symbol of size 0 ends where the next symbol starts.
    pub fn add(&mut self, start: u64, size: u64, name: &str) {
        let name_range = self.names.len()..self.names.len() + name.len();
        self.names.push_str(name);
        self.entries.push(SymbolEntry { addresses: start..start.saturating_add(size), name: name_range });
    }

    /// Prepares the list for lookups. Of several symbols at one address, the last that was added stays.
    pub fn sorted(mut self) -> SymbolList {
        self.entries.reverse();
        self.entries.sort_by_key(|entry| entry.addresses.start);
        self.entries.dedup_by_key(|entry| entry.addresses.start);
        for index in 1..self.entries.len() {
            if self.entries[index - 1].addresses.is_empty() {
                self.entries[index - 1].addresses.end = self.entries[index].addresses.start;
            }
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The name of the symbol that covers `address`. A symbol with an empty name only ends its predecessor, and gives
    /// `None`.
    pub fn name_at(&self, address: u64) -> Option<&str> {
        let started = self.entries.partition_point(|entry| entry.addresses.start <= address);
        let entry = self.entries[..started].last()?;
        let name = &self.names[entry.name.clone()];
        (address < entry.addresses.end && !name.is_empty()).then_some(name)
    }
}

/// The kernel's symbols, parsed from the text of `/proc/kallsyms`.
#[derive(Default)]
pub struct Kallsyms {
    /// The name of a function in a kernel module is followed by a tab and `[module]`.
    functions: SymbolList,
    /// The addresses of the [`LANDMARKS`] that were found.
    landmarks: Vec<(&'static str, u64)>,
}

/// The symbols by which recorders note where the kernel starts, and the end of the kernel's own code.
const LANDMARKS: [&str; 3] = ["_text", "_stext", "_etext"];
/// The size given to every symbol, since `kallsyms` has no sizes. No function is this long.
const MAX_FUNCTION_BYTES: u64 = 1 << 20;

impl Kallsyms {
    /// Skips lines that are not `address type name`, and addresses that the kernel has hidden as 0.
    pub fn parse(text: &str) -> Kallsyms {
        let mut list = Kallsyms::default();
        for line in text.lines() {
            let mut words = line.split_ascii_whitespace();
            let (Some(address), Some(kind), Some(name)) = (words.next(), words.next(), words.next()) else {
                continue;
            };
            let Ok(address @ 1..) = u64::from_str_radix(address, 16) else { continue };
            let module = words.next();
            if module.is_none()
                && let Some(landmark) = LANDMARKS.into_iter().find(|&landmark| landmark == name)
            {
                list.landmarks.push((landmark, address));
            }
            // `__pfx_` symbols mark the padding before a function, and `$` symbols ARM's changes between code and data.
            if name.starts_with("__pfx_") || name.starts_with('$') || kind.len() != 1 {
                continue;
            }
            let is_code = matches!(kind, "t" | "T" | "w" | "W") && !matches!(name, "_etext" | "_einittext");
            if !is_code {
                // A nameless symbol ends the function before it.
                list.functions.add(address, MAX_FUNCTION_BYTES, "");
            } else if let Some(module) = module {
                list.functions.add(address, MAX_FUNCTION_BYTES, &format!("{name}\t{module}"));
            } else {
                list.functions.add(address, MAX_FUNCTION_BYTES, name);
            }
        }
        list.functions = list.functions.sorted();
        list
    }

    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }

    /// Whether any symbol starts exactly at `address`.
    pub fn has_symbol_at(&self, address: u64) -> bool {
        self.functions.entries.binary_search_by_key(&address, |entry| entry.addresses.start).is_ok()
    }

    /// The address of `_text`, `_stext` or `_etext`.
    pub fn landmark(&self, name: &str) -> Option<u64> {
        self.landmarks.iter().find(|(landmark, _)| *landmark == name).map(|&(_, address)| address)
    }

    /// Names a kernel frame, which must be from the same boot as this list. The address is looked up as it stands, and
    /// not one byte earlier: past an interrupt, a chain may hold a function's first address instead of a return
    /// address.
    pub fn symbol_of(&self, module: &Module, frame: &Frame) -> Option<Symbols> {
        if !module.kind.is_kernel() {
            return None;
        }
        let (function, _) = self.function_at(frame.offset?)?;
        Some(Symbol::alone(function))
    }

    /// The function at `address`, and its `[module]` if it is in a kernel module.
    pub fn function_at(&self, address: u64) -> Option<(&str, Option<&str>)> {
        let name = self.functions.name_at(address)?;
        Some(name.split_once('\t').map_or((name, None), |(name, module)| (name, Some(module))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_ends_at_the_next_symbol_of_any_kind() {
        let list = Kallsyms::parse(
            "$ cat /proc/kallsyms\r\n0000000000000000 A fixed_percpu_data\r\nffff1000 T _text\r\nffff1000 T startup\r\n\r\n\
             ffff1100 t __pfx_schedule\nffff1110 T schedule\nffff1200 T _etext\nffff2000 D jiffies\nffffa000 t ext4_sync\t[ext4]\n",
        );
        assert_eq!(list.landmark("_text"), Some(0xffff1000));
        assert_eq!(list.function_at(0xffff1000), Some(("startup", None)));
        assert_eq!(list.function_at(0xffff11ff), Some(("schedule", None)));
        assert_eq!(list.function_at(0xffffa010), Some(("ext4_sync", Some("[ext4]"))));
        for outside in [5, 0xffff0fff, 0xffff1200, 0xffff2008, 0x1_ffff_0000] {
            assert_eq!(list.function_at(outside), None, "{outside:x}");
        }
    }
}

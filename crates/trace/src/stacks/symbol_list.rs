//! Names by address, from a symbol table or the kernel's list.

use std::ops::Range;

use super::{Frame, Module, Symbol, Symbols};

/// Names share one string, since a kernel has some hundred thousand.
#[derive(Default)]
pub struct SymbolList {
    entries: Vec<Entry>,
    names: String,
}

struct Entry {
    addresses: Range<u64>,
    name: Range<usize>,
}

impl SymbolList {
    /// One of size 0 ends where the next starts.
    pub fn add(&mut self, start: u64, size: u64, name: &str) {
        let place = self.names.len()..self.names.len() + name.len();
        self.names.push_str(name);
        self.entries.push(Entry { addresses: start..start.saturating_add(size), name: place });
    }

    /// Of several at one address, the last that was added stays.
    pub fn sorted(mut self) -> SymbolList {
        self.entries.reverse();
        self.entries.sort_by_key(|entry| entry.addresses.start);
        self.entries.dedup_by_key(|entry| entry.addresses.start);
        for at in 1..self.entries.len() {
            if self.entries[at - 1].addresses.is_empty() {
                self.entries[at - 1].addresses.end = self.entries[at].addresses.start;
            }
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// `None` for one that was added with no name, which only ends the one before it.
    pub fn name_at(&self, address: u64) -> Option<&str> {
        let entry =
            self.entries[..self.entries.partition_point(|entry| entry.addresses.start <= address)].last()?;
        Some(&self.names[entry.name.clone()]).filter(|name| address < entry.addresses.end && !name.is_empty())
    }
}

/// The text of `/proc/kallsyms`.
#[derive(Default)]
pub struct Kallsyms {
    /// The name of a module's function is followed by a tab and `[module]`.
    functions: SymbolList,
    /// Where the symbols that recorders anchor on are, and the end of the kernel's own code.
    landmarks: Vec<(&'static str, u64)>,
}

const LANDMARKS: [&str; 3] = ["_text", "_stext", "_etext"];
/// The list has no sizes, and no function is this long.
const LONGEST_FUNCTION: u64 = 1 << 20;

impl Kallsyms {
    /// Lines that are not `address type name` are passed over, and so are addresses that were hidden as 0.
    pub fn parse(text: &str) -> Kallsyms {
        let mut list = Kallsyms::default();
        for line in text.lines() {
            let mut words = line.split_ascii_whitespace();
            let (Some(address), Some(kind), Some(name)) = (words.next(), words.next(), words.next()) else {
                continue;
            };
            let Ok(address @ 1..) = u64::from_str_radix(address, 16) else { continue };
            let module = words.next();
            if let Some(landmark) =
                LANDMARKS.into_iter().find(|&landmark| landmark == name && module.is_none())
            {
                list.landmarks.push((landmark, address));
            }
            // These mark padding before a function, and ARM's changes between code and data.
            if name.starts_with("__pfx_") || name.starts_with('$') || kind.len() != 1 {
                continue;
            }
            let is_code = matches!(kind, "t" | "T" | "w" | "W") && !matches!(name, "_etext" | "_einittext");
            match module {
                _ if !is_code => list.functions.add(address, LONGEST_FUNCTION, ""),
                Some(module) => list.functions.add(address, LONGEST_FUNCTION, &format!("{name}\t{module}")),
                None => list.functions.add(address, LONGEST_FUNCTION, name),
            }
        }
        list.functions = list.functions.sorted();
        list
    }

    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }

    pub fn has_symbol_at(&self, address: u64) -> bool {
        self.functions.entries.binary_search_by_key(&address, |entry| entry.addresses.start).is_ok()
    }

    pub fn landmark(&self, name: &str) -> Option<u64> {
        self.landmarks.iter().find(|(landmark, _)| *landmark == name).map(|&(_, address)| address)
    }

    /// For a list from the same boot as the frame. A chain passes through interrupts, after which an address may
    /// be a function's first and no return address, so it is looked up as it stands.
    pub fn symbol_of(&self, module: &Module, frame: &Frame) -> Option<Symbols> {
        let address = frame.offset.filter(|_| module.kind.is_kernel())?;
        Some(Symbol::alone(self.function_at(address)?.0))
    }

    /// The function, and its `[module]` if it is in one.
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

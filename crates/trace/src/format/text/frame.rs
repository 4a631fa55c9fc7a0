//! Parses one frame of a stack, as each tool prints it.
//!
//! ```text
//! ffffffff81e2a0b3 __schedule+0x3a3 ([kernel.kallsyms])      perf script, after a tab or at the end of a sample's line
//!  => schedule+0x1c/0x40 [module]                            tracefs
//!  =>  <00007f967d0f1503>                                    tracefs, for user code
//! => schedule (ffffffff81e2a0b3)                             trace-cmd
//! ```
//!
//! A `Scanner`'s `.0` is the bytes that it has not taken yet. Its `last_` methods take from the end.

use crate::format::linux::scanner::{Scanner, is_blank};
use crate::stacks::{Module, ModuleKind};

/// perf pads an address to this width.
pub const ADDRESS_COLUMNS: usize = 16;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct PrintedFrame<'a> {
    /// The printed address, or the offset within the module.
    pub offset: Option<u64>,
    pub function: Option<&'a str>,
    /// `None` if the module is unknown, or the function is inlined.
    pub module: Option<Module>,
    /// The function is inlined into the one on the next line.
    pub is_inlined: bool,
}

fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok()
}

/// A function's name without a suffix such as `+0x1c`, `+0x1c/0x40` or `@@GLIBC_2.17`.
pub fn bare_name(name: &str) -> &str {
    let name = name.rsplit_once("+0x").map_or(name, |(name, _)| name);
    name.split_once("@@").map_or(name, |(name, _)| name)
}

/// `line` without the leading `>` with which an e-mail quotes it.
fn unquoted(mut line: &[u8]) -> &[u8] {
    while let Some(rest) = line.strip_prefix(b">") {
        line = rest.strip_prefix(b" ").unwrap_or(rest);
    }
    line
}

pub fn is_blank_line(line: &[u8]) -> bool {
    unquoted(line).is_empty()
}

/// For a line that is no event: its frame, if it is a line of a stack that ftrace or trace-cmd printed.
pub fn in_ftrace_stack(line: &[u8]) -> Option<&[u8]> {
    Some(unquoted(line).trim_ascii_start()).filter(|frame| frame.starts_with(b"=>"))
}

/// For a line that is no event: its frame, if it is a line of a call chain that perf printed. perf's leading tab may
/// have become spaces, or been lost with the rest of the indentation.
pub fn in_perf_chain(line: &[u8]) -> Option<&[u8]> {
    let line = unquoted(line);
    let mut rest = Scanner(line);
    let has_address = !rest.spaces().take_while(|byte| byte.is_ascii_hexdigit()).is_empty()
        && rest.0.first().is_none_or(|&next| is_blank(next));
    let is_padded = line.starts_with(b"\t") || line.len() - rest.0.len() >= ADDRESS_COLUMNS;
    let ends_in_path =
        || line.ends_with(b")") && rest.0.windows(2).any(|pair| pair == b"(/" || pair == b"([");
    if has_address && (is_padded || ends_in_path()) { Some(line) } else { None }
}

/// For a line that is no event: whether it is a frame, or the blank line that ends a call chain.
pub fn is_part_of_a_chain(line: &[u8]) -> bool {
    is_blank_line(line) || in_perf_chain(line).is_some() || in_ftrace_stack(line).is_some()
}

/// The frame that ends a sample's line. With `-F +addr` the address of the data comes before it, in the same form.
pub fn last_on_line(fields: &[u8]) -> Option<&[u8]> {
    let mut rest = Scanner(fields);
    let mut last_padded = None;
    while !rest.0.is_empty() {
        let from_here = rest.0;
        let word = rest.spaces().take_while(|byte| !is_blank(byte));
        if from_here.len() - rest.0.len() > ADDRESS_COLUMNS && word.iter().all(u8::is_ascii_hexdigit) {
            last_padded = Some(from_here);
        }
    }
    last_padded.or_else(|| in_perf_chain(fields))
}

/// Whether `line` is what `perf script -F +srcline` prints under a frame: `main.c:9`, or `libc.so.6[2724a]` where it
/// knows no source line.
pub fn is_source_line(line: &[u8]) -> bool {
    let line = unquoted(line);
    let mut location = Scanner(line.strip_suffix(b" (inlined)").unwrap_or(line));
    let is_numbered = location.last_unsigned().is_some() && location.0.ends_with(b":");
    line.starts_with(b"  ") && (is_numbered || location.0.ends_with(b"]"))
}

/// The file and line number in a line that passed [`is_source_line`], if it gives them.
pub fn source_location(line: &str) -> Option<(&str, u32)> {
    let location = line.trim_start_matches(['>', ' ']).trim_end_matches(" (inlined)");
    let (file, number) = location.rsplit_once(':')?;
    let number = number.parse().ok()?;
    (number > 0 && file != "??").then_some((file, number))
}

/// Parses a frame from tracefs or trace-cmd.
pub fn from_ftrace(line: &str) -> Option<PrintedFrame<'_>> {
    let line = line.trim_start().strip_prefix("=>")?.trim();
    let (name, after) = line.split_once(' ').unwrap_or((line, ""));
    if let Some(address) = name.strip_prefix('<') {
        return Some(PrintedFrame {
            offset: Some(hex(address.strip_suffix('>')?)?),
            ..PrintedFrame::default()
        });
    }
    // With `sym-userobj`, a user frame is `/path[+0x1234]`.
    if let Some((path, offset)) = name.strip_suffix(']').and_then(|name| name.split_once("[+")) {
        return Some(PrintedFrame {
            offset: hex(offset),
            module: Some(Module::new(path, ModuleKind::LinkedElf)),
            ..PrintedFrame::default()
        });
    }
    // Without kernel symbols, the address stands in place of the name.
    let may_be_address = name.starts_with("0x") || name.len() == ADDRESS_COLUMNS;
    let address_as_name = if may_be_address { hex(name) } else { None };
    let address =
        after.rsplit([' ', '(', '<']).next().and_then(|address| hex(address.trim_end_matches([')', '>'])));
    let module = match after.split(' ').next().filter(|module| module.starts_with('[')) {
        Some(module) => Module::new(module, ModuleKind::LinuxModule),
        None => Module::linux_kernel(),
    };
    let function = bare_name(name);
    let is_named = address_as_name.is_none() && !function.is_empty() && function != "??";
    Some(PrintedFrame {
        offset: address_as_name.or(address),
        function: if is_named { Some(function) } else { None },
        module: Some(module),
        is_inlined: false,
    })
}

/// Parses a frame from `perf script`: `address function+0x1c (path)`.
pub fn from_perf(line: &str) -> Option<PrintedFrame<'_>> {
    let line = line.trim();
    let (address, rest) = line.split_at(line.find([' ', '\t']).unwrap_or(line.len()));
    let offset = hex(address)?;
    let (name, path) = split_off_path(rest).unwrap_or((rest, "[unknown]"));
    // A user address has its top bit clear.
    let module = match path {
        "[unknown]" | "inlined" => None,
        _ if offset >> 63 == 0 && !path.starts_with("[kernel") => Some(Module::new(path, ModuleKind::Elf)),
        _ if path.starts_with("[kernel") || path.contains("vmlinux") => Some(Module::linux_kernel()),
        _ => Some(Module::new(path, ModuleKind::LinuxModule)),
    };
    let function = Some(bare_name(name.trim())).filter(|name| !matches!(*name, "" | "[unknown]"));
    Some(PrintedFrame { offset: Some(offset), function, module, is_inlined: path == "inlined" })
}

/// Splits `function (path)`. A C++ function has parentheses too, and so does ` (deleted)` at the end of a path.
fn split_off_path(text: &str) -> Option<(&str, &str)> {
    if !text.ends_with(')') {
        return None;
    }
    let sure_openings = [" (/", " ([", " (inlined)"].into_iter().filter_map(|opening| text.rfind(opening));
    let opening = sure_openings.max().or_else(|| text.rfind(" ("))?;
    Some((&text[..opening], &text[opening + 2..text.len() - 1]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(frame: Option<PrintedFrame<'_>>) -> (Option<u64>, Option<&str>, Option<String>) {
        let frame = frame.unwrap();
        (frame.offset, frame.function, frame.module.map(|module| module.path))
    }

    #[test]
    fn each_tools_frames_are_read() {
        let kernel = Some("[kernel.kallsyms]".to_owned());
        assert_eq!(parts(from_ftrace(" => schedule")), (None, Some("schedule"), kernel.clone()));
        assert_eq!(
            parts(from_ftrace(" => xfs_ilock+0x1c/0x40 [xfs]")),
            (None, Some("xfs_ilock"), Some("[xfs]".into()))
        );
        assert_eq!(
            parts(from_ftrace("=> schedule (ffffffff81e2a0b3)")),
            (Some(0xffff_ffff_81e2_a0b3), Some("schedule"), kernel)
        );
        assert_eq!(parts(from_ftrace(" =>  <00007f967d0f1503>")), (Some(0x7f96_7d0f_1503), None, None));
        assert_eq!(
            parts(from_perf("\t  11c9 ns::f(int (*)(char))+0x9 (/opt/my app (2)/a.out (deleted))")),
            (Some(0x11c9), Some("ns::f(int (*)(char))"), Some("/opt/my app (2)/a.out (deleted)".into()))
        );
        assert_eq!(
            parts(from_perf("\tcf503 nanosleep@@GLIBC_2.17+0x23 (/lib/libc.so.6)")).1,
            Some("nanosleep")
        );
        assert_eq!(parts(from_perf("\t 7f00 [unknown] ([unknown])")), (Some(0x7f00), None, None));
    }
}

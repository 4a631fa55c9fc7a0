//! Keeping names and comments mere text, wherever they are shown.

use std::ffi::OsStr;
use std::fmt::Write;
use std::io;
use std::path::Path;

use serde_json::Value;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Controls, line separators, direction overrides, and what XML forbids.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}' | '\u{FFFE}' | '\u{FFFF}')
}

/// With such characters spelled out.
pub fn escaped(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        let _ = match c {
            '\n' | '\r' | '\t' => write!(out, "{}", c.escape_default()),
            _ if !is_unsafe(c) => write!(out, "{c}"),
            ..='\u{FF}' => write!(out, "\\x{:02x}", u32::from(c)),
            _ => write!(out, "{}", c.escape_unicode()),
        };
    }
    out
}

/// For a terminal: also without what terminals give different widths, which would shift the columns after it.
pub fn printable(text: &str) -> String {
    let text = escaped(text);
    if text.is_ascii() {
        return text;
    }
    let mut out = String::with_capacity(text.len());
    for grapheme in text.graphemes(true) {
        match grapheme.chars().filter_map(UnicodeWidthChar::width).sum::<usize>() {
            // Alone, it would attach itself to whatever stands before the text.
            0 => out.push('\u{25CC}'),
            sum @ 1..=2 if sum == grapheme.width() => out.push_str(grapheme),
            _ => out.push(
                grapheme.chars().next().filter(|c| matches!(c.width(), Some(1 | 2))).unwrap_or('\u{FFFD}'),
            ),
        }
    }
    out
}

/// Printable text cut to `width` columns, with an ellipsis if it was longer.
pub fn shortened(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = 1;
    let fits = |grapheme: &&str| {
        used += grapheme.width();
        used <= width
    };
    text.graphemes(true).take_while(fits).chain((width > 0).then_some("…")).collect()
}

/// The same with the ellipsis nearer the start, for names that differ only at their ends.
pub fn shortened_within(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = 0;
    let fits = |(_, grapheme): &(usize, &str)| {
        used += grapheme.width();
        used <= width / 2
    };
    let end_at = text.grapheme_indices(true).rev().take_while(fits).last().map_or(text.len(), |(at, _)| at);
    let end = &text[end_at..];
    shortened(text, width - end.width()) + end
}

pub fn padded(text: &str, width: usize, to_right: bool) -> String {
    let text = shortened(text, width);
    let space = " ".repeat(width - text.width());
    if to_right { space + &text } else { text + &space }
}

/// A spreadsheet takes a cell that starts with an apostrophe as text, and not as a formula.
pub fn spreadsheet_safe(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{guard}{}", escaped(text))
}

/// JSON itself escapes only the lowest controls.
pub fn json_text(value: &Value, pretty: bool) -> String {
    let json = if pretty { format!("{value:#}") } else { value.to_string() };
    if !json.chars().any(|c| c > '~' && is_unsafe(c)) {
        return json;
    }
    json.chars()
        .map(|c| if c > '~' && is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() })
        .collect()
}

/// As one word of a POSIX shell command. It is printable, so what cannot be shown is given by its bytes.
pub fn shell_word(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref();
    let Some(text) = word.to_str().filter(|&text| printable(text) == text) else {
        return format!("$'{}'", word.as_encoded_bytes().escape_ascii());
    };
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "/._-+:,".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', "'\\''")) }
}

/// As such a word that runlane will take for neither a flag nor a subcommand.
pub fn shell_path(path: &Path) -> String {
    let name = path.as_os_str().as_encoded_bytes();
    let could_mislead = name.starts_with(b"-") || name.iter().all(u8::is_ascii_lowercase);
    if could_mislead && name != b"-" { shell_word(Path::new(".").join(path)) } else { shell_word(path) }
}

/// As the text of an XML element.
pub fn xml_text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub fn write_wrapped(text: &str, indent: &str, out: &mut dyn io::Write) -> io::Result<()> {
    const WIDTH: usize = 100;
    let mut line = String::new();
    for word in text.split(' ') {
        if !line.is_empty() && indent.len() + line.width() + word.width() > WIDTH {
            writeln!(out, "{indent}{}", std::mem::take(&mut line).trim_end())?;
        }
        line.extend([word, " "]);
    }
    writeln!(out, "{indent}{}", line.trim_end())
}

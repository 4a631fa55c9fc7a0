//! Escapes, quotes and shortens text. Names and comments come from untrusted traces, and must stay plain text in a
//! terminal, a spreadsheet, JSON, XML or a shell command.

use std::ffi::OsStr;
use std::fmt::Write;
use std::io;
use std::path::Path;

use serde_json::Value;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Text is split into Unicode's extended grapheme clusters, not the legacy ones.
const EXTENDED_GRAPHEMES: bool = true;

/// Control characters, line separators, bidirectional overrides, and the characters that XML forbids.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}' | '\u{FFFE}' | '\u{FFFF}')
}

/// Replaces unsafe characters with escapes such as `\n` and `\x1b`.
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

/// Makes text safe for a terminal. Besides escaping it, this simplifies graphemes whose width differs between
/// terminals, which would shift the columns after them.
pub fn printable(text: &str) -> String {
    let text = escaped(text);
    if text.is_ascii() {
        return text;
    }
    let mut out = String::with_capacity(text.len());
    for grapheme in text.graphemes(EXTENDED_GRAPHEMES) {
        match grapheme.chars().filter_map(UnicodeWidthChar::width).sum::<usize>() {
            // A grapheme of no width would attach itself to the text before it, so show a dotted circle.
            0 => out.push('\u{25CC}'),
            sum @ 1..=2 if sum == grapheme.width() => out.push_str(grapheme),
            _ => out.push(
                grapheme.chars().next().filter(|c| matches!(c.width(), Some(1 | 2))).unwrap_or('\u{FFFD}'),
            ),
        }
    }
    out
}

/// Cuts printable text to `width` columns, with an ellipsis if it was longer.
pub fn shortened(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    // One column is reserved for the ellipsis.
    let mut used = 1;
    let mut kept = String::new();
    for grapheme in text.graphemes(EXTENDED_GRAPHEMES) {
        used += grapheme.width();
        if used > width {
            break;
        }
        kept.push_str(grapheme);
    }
    if width > 0 {
        kept.push('…');
    }
    kept
}

/// Like [`shortened`], but with the ellipsis at the front, for paths.
pub fn shortened_at_front(text: &str, width: usize) -> String {
    if text.width() <= width {
        text.to_owned()
    } else {
        format!("…{}", tail(text, width.saturating_sub(1)))
    }
}

/// Like [`shortened`], but with the ellipsis in the middle, for names that differ only at their ends.
pub fn shortened_within(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let tail = tail(text, width / 2);
    shortened(text, width - tail.width()) + tail
}

/// The longest end of `text` that fits in `width` columns.
fn tail(text: &str, width: usize) -> &str {
    let mut used = 0;
    let mut start = text.len();
    for (offset, grapheme) in text.grapheme_indices(EXTENDED_GRAPHEMES).rev() {
        used += grapheme.width();
        if used > width {
            break;
        }
        start = offset;
    }
    &text[start..]
}

/// Shortens or pads printable text to exactly `width` columns.
pub fn padded(text: &str, width: usize, align_right: bool) -> String {
    let text = shortened(text, width);
    let space = " ".repeat(width - text.width());
    if align_right { space + &text } else { text + &space }
}

/// Escapes text for a CSV cell. Text that a spreadsheet would take for a formula gets a leading apostrophe.
pub fn spreadsheet_safe(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{guard}{}", escaped(text))
}

/// Serializes `value` with every unsafe character escaped. JSON itself escapes only those below U+0020.
pub fn json_text(value: &Value, pretty: bool) -> String {
    let json = if pretty { format!("{value:#}") } else { value.to_string() };
    if !json.chars().any(|c| c > '~' && is_unsafe(c)) {
        return json;
    }
    json.chars()
        .map(|c| if c > '~' && is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() })
        .collect()
}

/// Quotes `word` as one word of a POSIX shell command. A word that is not printable is written as escaped bytes, in
/// `$'…'`.
pub fn shell_word(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref();
    let Some(text) = word.to_str().filter(|&text| printable(text) == text) else {
        return format!("$'{}'", word.as_encoded_bytes().escape_ascii());
    };
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "/._-+:,".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', "'\\''")) }
}

/// Quotes a path for a shell, with `./` before it if runlane could mistake it for a flag or a subcommand.
pub fn shell_path(path: &Path) -> String {
    let name = path.as_os_str().as_encoded_bytes();
    // A name of only lower-case letters could be a subcommand. A lone `-` is standard input, and stays.
    let could_mislead = name.starts_with(b"-") || name.iter().all(u8::is_ascii_lowercase);
    if could_mislead && name != b"-" { shell_word(Path::new(".").join(path)) } else { shell_word(path) }
}

/// Escapes printable text for the content of an XML element.
pub fn xml_text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Writes `text` wrapped at spaces, with `indent` before each line.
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

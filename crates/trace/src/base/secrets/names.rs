//! Decides from its name whether a flag, a variable or a field holds a credential.

use super::TextKind;

/// A name with one of these endings is a credential's, even with no separator before the ending, as in `PGPASSWORD`.
const NAME_ENDINGS: [&str; 17] = [
    "bearer",
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "apikey",
    "accesskey",
    "secretkey",
    "privatekey",
    "accountkey",
    "credential",
    "credentials",
    "requirepass",
    "storepass",
    "keypass",
    "masterauth",
];
/// Words that indicate a credential only as the whole last word of a name, and only on a command line.
const LAST_WORDS: [&str; 10] =
    ["pass", "pwd", "pw", "key", "auth", "creds", "jwt", "pat", "sig", "signature"];
/// HTTP headers whose whole value is a credential, spaces included.
const HEADERS: [&str; 2] = ["authorization", "cookie"];
/// Words that, on a command line, indicate a credential wherever they stand in a name, as in `DB_PASSWORD_PROD`.
const STRONG_WORDS: [&str; 5] = ["password", "passwd", "secret", "token", "apikey"];
/// Last words that make a name a setting about a credential, not the credential itself, as in `--password-file`.
const SETTINGS: [&str; 16] = [
    "file", "path", "dir", "fd", "stdin", "command", "url", "name", "type", "length", "size", "limit",
    "count", "ttl", "timeout", "policy",
];
/// Under a name that ends in `key`, a value shorter than this is no credential: `--key=2` is a column to sort by.
const MIN_KEY_BYTES: usize = 8;
/// Under any other name that may or may not be a credential's, a value shorter than this is no credential, as in `ffmpeg
/// -pass 1`.
const MIN_VALUE_BYTES: usize = 2;
/// The most decimal digits of a 32-bit handle.
const MAX_HANDLE_DIGITS: usize = 10;

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

/// Whether `name` has one of the lower-case `endings`, ignoring its case and its separators.
fn ends_with_any(name: &[u8], endings: &[&str]) -> bool {
    let letters =
        || name.iter().rev().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase);
    endings.iter().any(|ending| letters().take(ending.len()).eq(ending.bytes().rev()))
}

/// Splits a name into words: `ssh` and `key` for each of `--ssh-key`, `SSH_KEY` and `sshKey`.
fn words(name: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    let parts = name.split(|byte| !byte.is_ascii_alphanumeric());
    parts.flat_map(|part| {
        part.chunk_by(|byte, next| !(byte.is_ascii_lowercase() && next.is_ascii_uppercase()))
    })
}

/// Whether `word` is among `words`, ignoring case.
pub fn is_any_of(word: &[u8], words: &[&str]) -> bool {
    words.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
}

/// Whether a name is written like `refreshToken`, and so may well be a function's.
pub fn is_camel_case(name: &[u8]) -> bool {
    name.windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
}

pub fn is_header(name: &[u8]) -> bool {
    ends_with_any(name, &HEADERS)
}

/// Whether a field with this name holds a command line. runlane's recorder calls that field `line`.
pub fn is_command_line_field(name: &[u8]) -> bool {
    ends_with_any(name, &["commandline", "cmdline"]) || name == b"line"
}

/// Whether some value under this name would be a credential.
pub fn may_be_credential(kind: TextKind, name: &[u8]) -> bool {
    let last_word = words(name).next_back().unwrap_or_default();
    if name.starts_with(b"--no-") {
        return false;
    }
    if ends_with_any(name, &NAME_ENDINGS) || name.eq_ignore_ascii_case(b"pwd") {
        return true;
    }
    let has_strong_word =
        || words(name).any(|word| is_any_of(word, &STRONG_WORDS)) && !is_any_of(last_word, &SETTINGS);
    kind == TextKind::CommandLine && (is_any_of(last_word, &LAST_WORDS) || has_strong_word())
}

/// Whether this value under this name is a credential.
pub fn is_credential(kind: TextKind, name: &[u8], value: &[u8]) -> bool {
    if !may_be_credential(kind, name) {
        return false;
    }
    if ends_with_any(name, &NAME_ENDINGS) {
        let is_android_handle =
            kind == TextKind::Message && ends_with_any(name, &["token"]) && is_handle(value);
        return !is_android_handle;
    }
    // The name is doubtful, so the value must look like a credential too.
    let is_path = matches!(value, [b'/' | b'~', ..] | [b'.', b'/', ..]);
    let min_bytes = if ends_with_any(name, &["key"]) { MIN_KEY_BYTES } else { MIN_VALUE_BYTES };
    !is_path && value.len() >= min_bytes
}

/// Whether `value` is a number or a printed Java object. Android's markers print a window's handle in those
/// forms, under the name `token`.
fn is_handle(value: &[u8]) -> bool {
    let is_number =
        value.len() <= MAX_HANDLE_DIGITS && value.iter().all(u8::is_ascii_digit) || value.starts_with(b"0x");
    let class = value.split(|&byte| byte == b'@').next().unwrap_or_default();
    let is_object = value.contains(&b'{') || class.len() < value.len() && class.contains(&b'.');
    is_number || is_object
}

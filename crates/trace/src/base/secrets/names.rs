//! The names that credentials go by.

use super::Text;

/// A name that ends in one of these names a credential, even with no separator before it, as `PGPASSWORD` does.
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
/// These name a credential only as the whole last word of a name, and only on a command line.
const LAST_WORDS: [&str; 10] =
    ["pass", "pwd", "pw", "key", "auth", "creds", "jwt", "pat", "sig", "signature"];
/// All that follows one of these headers is a credential, spaces included.
const HEADERS: [&str; 2] = ["authorization", "cookie"];
/// On a command line these name a credential wherever they stand in a name, as in `DB_PASSWORD_PROD`.
const STRONG_WORDS: [&str; 5] = ["password", "passwd", "secret", "token", "apikey"];
/// A name that ends in one of these says where a credential is or what it is like, as `--password-file` does.
const SETTINGS: [&str; 16] = [
    "file", "path", "dir", "fd", "stdin", "command", "url", "name", "type", "length", "size", "limit",
    "count", "ttl", "timeout", "policy",
];
/// `--key=2` is a column to sort by.
const MIN_KEY_BYTES: usize = 8;
/// A 32-bit number has no more.
const MAX_HANDLE_DIGITS: usize = 10;

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

/// In any case, and whatever separates the words of the name.
fn ends_with_any(name: &[u8], endings: &[&str]) -> bool {
    let letters =
        || name.iter().rev().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase);
    endings.iter().any(|ending| letters().take(ending.len()).eq(ending.bytes().rev()))
}

/// `ssh` and `key` for `--ssh-key`, `SSH_KEY` and `sshKey`.
fn words(name: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    let parts = name.split(|byte| !byte.is_ascii_alphanumeric());
    parts.flat_map(|part| part.chunk_by(|one, next| !(one.is_ascii_lowercase() && next.is_ascii_uppercase())))
}

pub fn is_any_of(word: &[u8], words: &[&str]) -> bool {
    words.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
}

/// As `refreshToken` is, which may well be a function's name.
pub fn is_camel_case(name: &[u8]) -> bool {
    name.windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
}

pub fn is_header(name: &[u8]) -> bool {
    ends_with_any(name, &HEADERS)
}

/// `line` is the field in which runlane's recorder puts one.
pub fn is_of_a_command_line(name: &[u8]) -> bool {
    ends_with_any(name, &["commandline", "cmdline"]) || name == b"line"
}

/// Whether some value under this name would be a credential.
pub fn may_be_credential(kind: Text, name: &[u8]) -> bool {
    let last_word = words(name).next_back().unwrap_or_default();
    if name.starts_with(b"--no-") {
        return false;
    }
    if ends_with_any(name, &NAME_ENDINGS) || name.eq_ignore_ascii_case(b"pwd") {
        return true;
    }
    let has_strong_word =
        || words(name).any(|word| is_any_of(word, &STRONG_WORDS)) && !is_any_of(last_word, &SETTINGS);
    kind == Text::CommandLine && (is_any_of(last_word, &LAST_WORDS) || has_strong_word())
}

pub fn is_credential(kind: Text, name: &[u8], value: &[u8]) -> bool {
    if !may_be_credential(kind, name) {
        return false;
    }
    if ends_with_any(name, &NAME_ENDINGS) {
        return !(kind == Text::Message && ends_with_any(name, &["token"]) && is_handle(value));
    }
    let is_path = matches!(value, [b'/' | b'~', ..] | [b'.', b'/', ..]);
    let min_bytes = if ends_with_any(name, &["key"]) { MIN_KEY_BYTES } else { 2 };
    !is_path && value.len() >= min_bytes
}

/// Android's markers call a window's handle its token, and print it as a number or as a Java object.
fn is_handle(value: &[u8]) -> bool {
    let is_number =
        value.len() <= MAX_HANDLE_DIGITS && value.iter().all(u8::is_ascii_digit) || value.starts_with(b"0x");
    let class = value.split(|&byte| byte == b'@').next().unwrap_or_default();
    let is_object = value.contains(&b'{') || class.len() < value.len() && class.contains(&b'.');
    is_number || is_object
}

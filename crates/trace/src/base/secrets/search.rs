//! Finds the byte ranges of the credentials in one text.

use std::ops::Range;

use super::TextKind;
use super::names::{self, is_any_of, is_name_byte};
use super::programs::{self, COMPILER_FLAGS, Convention};

/// Authentication schemes, which come before the credential in an `Authorization` header.
const SCHEMES: [&str; 8] = ["oauth", "ntlm", "bearer", "basic", "token", "digest", "negotiate", "apikey"];
/// The prefixes by which issuers make their tokens recognisable.
const TOKEN_PREFIXES: [&str; 20] = [
    "ghp_",
    "gho_",
    "ghs_",
    "ghu_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "xapp-",
    "sk-",
    "sk_live_",
    "rk_live_",
    "AKIA",
    "ASIA",
    "AIza",
    "eyJ",
    "hf_",
    "npm_",
    "pypi-",
    "hvs.",
];
const MIN_TOKEN_BYTES: usize = 20;
/// The length of a flag such as `-p`.
const SHORT_FLAG_BYTES: usize = 2;
/// A longer value that is no credential is not searched for further names, since that would take quadratic time.
const MAX_RESCANNED_BYTES: usize = 256;

/// The byte ranges of the credentials in `text`, in order and without overlaps.
pub fn secrets_in(kind: TextKind, text: &[u8]) -> Vec<Range<usize>> {
    let mut search = SecretSearch { text, kind, has_nuls: text.contains(&0), found: Vec::new() };
    search.find_named_values();
    search.find_in_urls();
    if kind == TextKind::CommandLine {
        search.find_before_hosts();
    }
    search.find_in_bare_queries();
    search.find_known_tokens();
    search.find_after_flags();
    let mut found = search.found;
    found.retain(|secret| !secret.is_empty());
    found.sort_by_key(|secret| secret.start);
    // Merges ranges that overlap or touch.
    found.dedup_by(|later, earlier| {
        let overlaps = later.start <= earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(later.end);
        }
        overlaps
    });
    found
}

fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'')
}

fn ends_word(byte: u8) -> bool {
    byte == 0 || byte.is_ascii_whitespace()
}

struct SecretSearch<'a> {
    text: &'a [u8],
    kind: TextKind,
    /// Whether NULs separate the arguments. Their true bounds are then known, so a value can hold spaces.
    has_nuls: bool,
    /// The ranges found so far. They are in no order, and may overlap or be empty.
    found: Vec<Range<usize>>,
}

impl SecretSearch<'_> {
    /// The offset of the first byte from `start` on that satisfies `is_end`, or else the length of the text.
    fn end_from(&self, start: usize, is_end: impl Fn(u8) -> bool) -> usize {
        let rest = self.text.get(start..).unwrap_or_default();
        rest.iter().position(|&byte| is_end(byte)).map_or(self.text.len(), |length| start + length)
    }

    /// The start of the run of bytes that satisfy `is_in_run` and that ends at `end`.
    fn start_of_run(&self, end: usize, is_in_run: impl Fn(u8) -> bool) -> usize {
        self.text[..end].iter().rposition(|&byte| !is_in_run(byte)).map_or(0, |before| before + 1)
    }

    /// Whether a NUL-separated argument starts at `offset`.
    fn starts_argument(&self, offset: usize) -> bool {
        self.has_nuls && (offset == 0 || self.text[offset - 1] == 0)
    }

    /// The value that starts at `start`, without its quotes. If `fills_argument`, it runs to the next NUL.
    fn value_at(&self, start: usize, fills_argument: bool) -> Range<usize> {
        if fills_argument {
            return start..self.end_from(start, |byte| byte == 0);
        }
        match self.text.get(start..).unwrap_or_default() {
            &[quote, ..] if is_quote(quote) => self.quoted_value_at(start + 1, quote),
            // An escaped quote, as in JSON within a string.
            [b'\\', b'"', ..] => start + 2..self.end_from(start + 2, |byte| matches!(byte, b'\\' | 0)),
            _ if self.kind == TextKind::Message => {
                start..self.end_from(start, |byte| ends_word(byte) || b"\"\\|&,;)".contains(&byte))
            }
            _ => start..self.end_from(start, |byte| ends_word(byte) || byte == b'"'),
        }
    }

    /// The value from `start` to the closing `quote`. A truncated marker may lack that quote, and its value then ends
    /// at the `|` before the marker's next field.
    fn quoted_value_at(&self, start: usize, quote: u8) -> Range<usize> {
        let end = self.end_from(start, |byte| byte == quote || byte == 0 || byte == b'\n');
        if self.text.get(end) == Some(&quote) || self.kind == TextKind::CommandLine {
            return start..end;
        }
        start..memchr::memchr(b'|', &self.text[start..end]).map_or(end, |length| start + length)
    }

    /// Finds the values in `NAME=VALUE`, `NAME: VALUE` and `"NAME": "VALUE"`.
    fn find_named_values(&mut self) {
        let mut searched_to = 0;
        for separator in memchr::memchr2_iter(b'=', b':', self.text) {
            let is_scope =
                self.text[separator..].starts_with(b"::") || self.text[..separator].ends_with(b":");
            if separator < searched_to || is_scope {
                continue;
            }
            // Only a message has `NAME = VALUE`. On a command line that would be three arguments.
            let is_spaced = self.kind == TextKind::Message
                && self.text[..separator].ends_with(b" ")
                && self.text[separator] == b'=';
            let before_separator = if is_spaced { separator - 1 } else { separator };
            let name_end = self.start_of_run(before_separator, |byte| is_quote(byte) || byte == b'\\');
            let name_start = self.start_of_run(name_end, is_name_byte);
            let name = &self.text[name_start..name_end];
            let is_header = names::is_header(name);
            if !is_header && !names::may_be_credential(self.kind, name) {
                continue;
            }
            let is_colon = self.text[separator] == b':';
            let skips_spaces = is_colon || is_spaced;
            let start = self.end_from(separator + 1, |byte| !(skips_spaces && byte == b' '));
            let value = match name_start.checked_sub(1).map(|before| self.text[before]) {
                // The quote is around the name and the value together.
                Some(quote) if is_quote(quote) && name_end == separator => self.quoted_value_at(start, quote),
                _ if is_header && !self.starts_argument(name_start) => self.header_value_at(start),
                _ => self.value_at(start, self.starts_argument(name_start)),
            };
            let text = &self.text[value.clone()];
            // A marker such as `refreshToken: start` names a function and its step.
            let is_label = self.kind == TextKind::Message
                && is_colon
                && name_end == separator
                && names::is_camel_case(name)
                && !text.iter().any(u8::is_ascii_digit)
                && !text.starts_with(b"*");
            if !is_label && (is_header || names::is_credential(self.kind, name, text)) {
                searched_to = value.end;
                self.found.push(value);
            } else if value.len() > MAX_RESCANNED_BYTES {
                searched_to = value.end;
            }
        }
    }

    /// A header's value, which includes the word after a scheme such as `Bearer`, and each cookie after a `;`.
    fn header_value_at(&self, start: usize) -> Range<usize> {
        let fills_argument = false;
        let mut value = self.value_at(start, fills_argument);
        let mut word = value.clone();
        while self.text.get(word.end) == Some(&b' ')
            && (is_any_of(&self.text[word.clone()], &SCHEMES) || self.text[word.clone()].ends_with(b";"))
        {
            word = self.value_at(word.end + 1, fills_argument);
            value.end = word.end;
        }
        value
    }

    /// Finds the user and the query of each URL.
    fn find_in_urls(&mut self) {
        let mut searched_to = 0;
        for start in memchr::memmem::find_iter(self.text, b"://").map(|offset| offset + "://".len()) {
            if start < searched_to {
                continue;
            }
            let end = self
                .end_from(start, |byte| ends_word(byte) || is_quote(byte) || matches!(byte, b'|' | b'\\'));
            let url = &self.text[start..end];
            let host_end = memchr::memchr(b'/', url).unwrap_or(url.len());
            // Anything but a port number after the colon is a password. A password may hold a slash, so the `@` may
            // lie beyond `host_end`.
            let after_colon = url[..host_end].splitn(2, |&byte| byte == b':').nth(1);
            let has_password = after_colon.is_some_and(|rest| !rest.iter().all(u8::is_ascii_digit));
            let mut user_end = memchr::memrchr(b'@', &url[..host_end]);
            if user_end.is_none() && has_password {
                user_end = memchr::memchr(b'@', url);
            }
            if let Some(length) = user_end {
                self.found.push(start..start + length);
            }
            let after_user = user_end.unwrap_or(0);
            if let Some(question_mark) = memchr::memchr(b'?', &url[after_user..]) {
                self.found.push(start + after_user + question_mark + 1..end);
            }
            searched_to = end;
        }
    }

    /// Finds the password in an argument of the form `user:password@host`.
    fn find_before_hosts(&mut self) {
        for word in self.words() {
            let text = &self.text[word.clone()];
            if let Some(at_sign) = memchr::memrchr(b'@', text)
                    && let Some(colon) = memchr::memchr(b':', &text[..at_sign])
                    && !text[..at_sign].contains(&b'/')
                    // A container image is named `app:1.2@sha256:…`.
                    && !text[at_sign..].starts_with(b"@sha256:")
            {
                self.found.push(word.start + colon + 1..word.start + at_sign);
            }
        }
    }

    /// Finds the tokens that have one of [`TOKEN_PREFIXES`]. Masking overwrites a secret with stars, but leaves the
    /// prefix, so a prefix that is followed by stars is found as a token too.
    fn find_known_tokens(&mut self) {
        let mut start = 0;
        for word in self.text.split(|&byte| !is_name_byte(byte)) {
            let end = start + word.len();
            if let Some(prefix) = TOKEN_PREFIXES.iter().find(|prefix| word.starts_with(prefix.as_bytes())) {
                let stars = self.text[end..].iter().take_while(|&&byte| byte == b'*').count();
                if word.len() >= MIN_TOKEN_BYTES && word.iter().any(u8::is_ascii_digit) {
                    self.found.push(start + prefix.len()..end);
                } else if word.len() == prefix.len() && stars >= super::MASK.len() {
                    self.found.push(end..end + stars);
                }
            }
            start = end + 1;
        }
    }

    /// The ranges of the text's words, which whitespace and NULs separate.
    fn words(&self) -> Vec<Range<usize>> {
        let mut words = Vec::new();
        let mut start = 0;
        for word in self.text.split(|&byte| ends_word(byte)) {
            if !word.is_empty() {
                words.push(start..start + word.len());
            }
            start += word.len() + 1;
        }
        words
    }

    /// Finds credentials in the query of a path with no scheme, such as `GET /pay?sig=1`. Names are judged as on a
    /// command line, so `key` counts.
    fn find_in_bare_queries(&mut self) {
        for word in self.words() {
            let text = &self.text[word.clone()];
            let Some(question) = memchr::memchr(b'?', text) else { continue };
            if !text[..question].contains(&b'/') {
                continue;
            }
            let mut start = word.start + question + 1;
            let end = self.end_from(start, |byte| ends_word(byte) || is_quote(byte) || byte == b'|');
            for pair in self.text[start..end].split(|&byte| byte == b'&') {
                if let Some(equals) = memchr::memchr(b'=', pair)
                    && names::may_be_credential(TextKind::CommandLine, &pair[..equals])
                {
                    self.found.push(start + equals + 1..start + pair.len());
                }
                start += pair.len() + 1;
            }
        }
    }

    /// Finds the value in `--password VALUE`, and the passwords of the known programs that earlier words have named.
    fn find_after_flags(&mut self) {
        let words = self.words();
        let mut conventions: Vec<Convention> = Vec::new();
        let mut searched_to = 0;
        for (index, bounds) in words.iter().enumerate() {
            if bounds.start < searched_to {
                continue;
            }
            let bounds = self.without_quotes(bounds.clone());
            let word = &self.text[bounds.clone()];
            let next = words.get(index + 1).map(|next| next.start);
            let by_convention =
                conventions.iter().find_map(|&convention| self.by_convention(convention, &bounds, next));
            if let Some(secret) = by_convention.or_else(|| self.after_credential_name(word, next?)) {
                searched_to = secret.end;
                self.found.push(secret);
            } else if self.kind == TextKind::CommandLine && !word.starts_with(b"-") {
                for convention in programs::conventions_of(word) {
                    if !conventions.contains(&convention) {
                        conventions.push(convention);
                    }
                }
            }
        }
    }

    /// Strips a word's double quotes, since Windows' command lines often quote each argument.
    fn without_quotes(&self, word: Range<usize>) -> Range<usize> {
        match &self.text[word.clone()] {
            [b'"', .., b'"'] => word.start + 1..word.end - 1,
            [.., b'"'] => word.start..word.end - 1,
            _ => word,
        }
    }

    fn argument_at(&self, start: usize) -> Range<usize> {
        self.value_at(start, self.starts_argument(start))
    }

    /// The argument that starts at `next`, if `word` names a credential, as `--token` and `aws_secret_access_key` do.
    fn after_credential_name(&self, word: &[u8], next: usize) -> Option<Range<usize>> {
        let is_flag = word.starts_with(b"-");
        let is_setting = self.kind == TextKind::CommandLine && word.contains(&b'_') && !word.contains(&b'.');
        if !(is_flag || is_setting) || !word.iter().all(|&byte| is_name_byte(byte)) {
            return None;
        }
        // A word that is no flag is judged by the stricter rules for messages.
        let kind = if is_flag { self.kind } else { TextKind::Message };
        let is_header = is_flag && names::is_header(word);
        if !is_header && !names::may_be_credential(kind, word) {
            return None;
        }
        let argument = self.argument_at(next);
        let value = &self.text[argument.clone()];
        let is_secret = is_header || names::is_credential(kind, word, value);
        (is_secret && !value.starts_with(b"-")).then_some(argument)
    }

    /// The password that the word at `bounds` holds or announces. `next` is where the following word starts.
    fn by_convention(
        &self,
        convention: Convention,
        bounds: &Range<usize>,
        next: Option<usize>,
    ) -> Option<Range<usize>> {
        let word = &self.text[bounds.clone()];
        let next_argument = || next.map(|next| self.argument_at(next));
        let joined_after =
            |length: usize| Some(self.value_at(bounds.start + length, self.starts_argument(bounds.start)));
        match (convention, word) {
            _ if is_any_of(word, &COMPILER_FLAGS) => None,
            (Convention::Short(flag) | Convention::Bundled(flag), [b'-', letter, rest @ ..])
                if *letter == flag =>
            {
                if rest.is_empty() {
                    next_argument()
                } else {
                    joined_after(SHORT_FLAG_BYTES)
                }
            }
            (Convention::Bundled(flag), [b'-', bundle @ .., last])
                if *last == flag && bundle.iter().all(u8::is_ascii_alphabetic) =>
            {
                next_argument()
            }
            (Convention::Apart(flag), _) => match word.strip_prefix(flag.as_bytes())? {
                [] => next_argument(),
                [b'=', ..] => joined_after(flag.len() + 1),
                _ => None,
            },
            (Convention::JoinedP, [b'-', b'p', _, ..]) => joined_after(SHORT_FLAG_BYTES),
            (Convention::AfterUser(separator), [first, ..]) if first.is_ascii_alphabetic() => {
                let start = memchr::memchr(separator, word)? + 1;
                // In `scott/tiger@db` the password ends before the database's name.
                let end = match memchr::memrchr(b'@', word) {
                    Some(at_sign) if separator == b'/' && at_sign >= start => at_sign,
                    _ => word.len(),
                };
                Some(bounds.start + start..bounds.start + end)
            }
            _ => None,
        }
    }
}

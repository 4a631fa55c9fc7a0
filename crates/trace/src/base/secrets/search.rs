//! Finding the places of credentials in one text.

use std::ops::Range;

use super::Text;
use super::names::{self, is_any_of, is_name_byte};
use super::programs::{self, COMPILER_FLAGS, Convention};

const SCHEMES: [&str; 8] = ["oauth", "ntlm", "bearer", "basic", "token", "digest", "negotiate", "apikey"];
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
/// A longer value that is no credential is not searched for names, which would take quadratic time.
const MAX_RESEARCHED_BYTES: usize = 256;

/// In order, and without overlaps.
pub fn secrets_in(kind: Text, text: &[u8]) -> Vec<Range<usize>> {
    let mut search = Search { text, kind, has_nuls: text.contains(&0), found: Vec::new() };
    search.find_named_values();
    search.find_in_urls();
    search.find_in_bare_queries();
    search.find_known_tokens();
    search.find_after_flags();
    let mut found = search.found;
    found.retain(|secret| !secret.is_empty());
    found.sort_by_key(|secret| secret.start);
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

struct Search<'a> {
    text: &'a [u8],
    kind: Text,
    /// The arguments' true bounds are known, so a value can hold spaces.
    has_nuls: bool,
    found: Vec<Range<usize>>,
}

impl Search<'_> {
    /// Where the first byte from `start` on that `is_end` lies, or else the end of the text.
    fn end_from(&self, start: usize, is_end: impl Fn(u8) -> bool) -> usize {
        let rest = self.text.get(start..).unwrap_or_default();
        rest.iter().position(|&byte| is_end(byte)).map_or(self.text.len(), |length| start + length)
    }

    fn start_of_run(&self, end: usize, is_in_run: impl Fn(u8) -> bool) -> usize {
        self.text[..end].iter().rposition(|&byte| !is_in_run(byte)).map_or(0, |before| before + 1)
    }

    fn starts_argument(&self, at: usize) -> bool {
        self.has_nuls && (at == 0 || self.text[at - 1] == 0)
    }

    /// The value that starts at `start`, without its quotes. `fills_argument`: spaces do not end it.
    fn value_at(&self, start: usize, fills_argument: bool) -> Range<usize> {
        match self.text.get(start..).unwrap_or_default() {
            _ if fills_argument => start..self.end_from(start, |byte| byte == 0),
            &[quote, ..] if is_quote(quote) => self.quoted_value_at(start + 1, quote),
            [b'\\', b'"', ..] => start + 2..self.end_from(start + 2, |byte| matches!(byte, b'\\' | 0)),
            _ if self.kind == Text::Message => {
                start..self.end_from(start, |byte| ends_word(byte) || b"\"\\|&,;)".contains(&byte))
            }
            _ => start..self.end_from(start, |byte| ends_word(byte) || byte == b'"'),
        }
    }

    /// A marker may be cut short before the closing quote, and its further fields are no part of the value.
    fn quoted_value_at(&self, start: usize, quote: u8) -> Range<usize> {
        let end = self.end_from(start, |byte| byte == quote || byte == 0 || byte == b'\n');
        if self.text.get(end) == Some(&quote) || self.kind == Text::CommandLine {
            return start..end;
        }
        start..memchr::memchr(b'|', &self.text[start..end]).map_or(end, |length| start + length)
    }

    /// `NAME=VALUE`, `NAME: VALUE` and `"NAME": "VALUE"`.
    fn find_named_values(&mut self) {
        let mut searched_to = 0;
        for separator in memchr::memchr2_iter(b'=', b':', self.text) {
            let is_scope =
                self.text[separator..].starts_with(b"::") || self.text[..separator].ends_with(b":");
            if separator < searched_to || is_scope {
                continue;
            }
            // Only a message has `NAME = VALUE`. Among arguments that would be three of them.
            let is_spaced = self.kind == Text::Message
                && self.text[..separator].ends_with(b" ")
                && self.text[separator] == b'=';
            let name_end =
                self.start_of_run(separator - usize::from(is_spaced), |byte| is_quote(byte) || byte == b'\\');
            let name_start = self.start_of_run(name_end, is_name_byte);
            let name = &self.text[name_start..name_end];
            let is_header = names::is_header(name);
            if !is_header && !names::may_be_credential(self.kind, name) {
                continue;
            }
            let is_colon = self.text[separator] == b':';
            let start = self.end_from(separator + 1, |byte| !((is_colon || is_spaced) && byte == b' '));
            let value = match name_start.checked_sub(1).map(|before| self.text[before]) {
                // The quote is around the name and the value together.
                Some(quote) if is_quote(quote) && name_end == separator => self.quoted_value_at(start, quote),
                _ if is_header && !self.starts_argument(name_start) => self.header_value_at(start),
                _ => self.value_at(start, self.starts_argument(name_start)),
            };
            let text = &self.text[value.clone()];
            // `refreshToken: start` is a step of a function.
            let is_label = self.kind == Text::Message
                && is_colon
                && name_end == separator
                && names::is_camel_case(name)
                && !text.iter().any(u8::is_ascii_digit)
                && !text.starts_with(b"*");
            if !is_label && (is_header || names::is_credential(self.kind, name, text)) {
                searched_to = value.end;
                self.found.push(value);
            } else if value.len() > MAX_RESEARCHED_BYTES {
                searched_to = value.end;
            }
        }
    }

    /// Takes in the word after a scheme such as `Bearer`, and each cookie after a `;`.
    fn header_value_at(&self, start: usize) -> Range<usize> {
        let mut value = self.value_at(start, false);
        let mut word = value.clone();
        while self.text.get(word.end) == Some(&b' ')
            && (is_any_of(&self.text[word.clone()], &SCHEMES) || self.text[word.clone()].ends_with(b";"))
        {
            word = self.value_at(word.end + 1, false);
            value.end = word.end;
        }
        value
    }

    /// A URL's user and query, and the password in `user:password@host`.
    fn find_in_urls(&mut self) {
        let mut searched_to = 0;
        for start in memchr::memmem::find_iter(self.text, b"://").map(|at| at + 3) {
            if start < searched_to {
                continue;
            }
            let end = self
                .end_from(start, |byte| ends_word(byte) || is_quote(byte) || matches!(byte, b'|' | b'\\'));
            let url = &self.text[start..end];
            let host_end = memchr::memchr(b'/', url).unwrap_or(url.len());
            // A password may hold a slash or a question mark, which a port number cannot come before.
            let after_colon = url[..host_end].splitn(2, |&byte| byte == b':').nth(1);
            let has_password = after_colon.is_some_and(|rest| !rest.iter().all(u8::is_ascii_digit));
            let user_end = memchr::memrchr(b'@', &url[..host_end])
                .or_else(|| memchr::memchr(b'@', url).filter(|_| has_password));
            self.found.extend(user_end.map(|length| start..start + length));
            let after_user = user_end.unwrap_or(0);
            let query = memchr::memchr(b'?', &url[after_user..]);
            self.found.extend(query.map(|at| start + after_user + at + 1..end));
            searched_to = end;
        }
        if self.kind == Text::CommandLine {
            for word in self.words() {
                let text = &self.text[word.clone()];
                if let Some(at) = memchr::memrchr(b'@', text)
                    && let Some(colon) = memchr::memchr(b':', &text[..at])
                    && !text[..at].contains(&b'/')
                    && !text[at..].starts_with(b"@sha256:")
                {
                    self.found.push(word.start + colon + 1..word.start + at);
                }
            }
        }
    }

    /// A token's prefix stays, so that stars which were written over the rest are still known to be a mask.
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

    /// The query of a path that has no scheme, as in `GET /pay?sig=1`, where names such as `key` mean a credential.
    fn find_in_bare_queries(&mut self) {
        for word in self.words() {
            let text = &self.text[word.clone()];
            let Some(question) = memchr::memchr(b'?', text).filter(|&at| text[..at].contains(&b'/')) else {
                continue;
            };
            let mut start = word.start + question + 1;
            let end = self.end_from(start, |byte| ends_word(byte) || is_quote(byte) || byte == b'|');
            for pair in self.text[start..end].split(|&byte| byte == b'&') {
                if let Some(equals) = memchr::memchr(b'=', pair)
                    && names::may_be_credential(Text::CommandLine, &pair[..equals])
                {
                    self.found.push(start + equals + 1..start + pair.len());
                }
                start += pair.len() + 1;
            }
        }
    }

    /// `--password VALUE`, and what the programs that have been named so far take in their own ways.
    fn find_after_flags(&mut self) {
        let words = self.words();
        let mut conventions: Vec<Convention> = Vec::new();
        let mut searched_to = 0;
        for (number, bounds) in words.iter().enumerate() {
            if bounds.start < searched_to {
                continue;
            }
            let bounds = self.without_quotes(bounds.clone());
            let word = &self.text[bounds.clone()];
            let next = words.get(number + 1).map(|next| next.start);
            let by_convention =
                conventions.iter().find_map(|&convention| self.by_convention(convention, &bounds, next));
            if let Some(secret) = by_convention.or_else(|| self.after_telling_name(word, next?)) {
                searched_to = secret.end;
                self.found.push(secret);
            } else if self.kind == Text::CommandLine && !word.starts_with(b"-") {
                for convention in programs::conventions_of(word) {
                    if !conventions.contains(&convention) {
                        conventions.push(convention);
                    }
                }
            }
        }
    }

    /// Windows' command lines often quote each argument.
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

    /// The argument at `next`, if `word` names a credential, as `--token` or `aws_secret_access_key` does.
    fn after_telling_name(&self, word: &[u8], next: usize) -> Option<Range<usize>> {
        let is_flag = word.starts_with(b"-");
        let is_setting = self.kind == Text::CommandLine && word.contains(&b'_') && !word.contains(&b'.');
        if !(is_flag || is_setting) || !word.iter().all(|&byte| is_name_byte(byte)) {
            return None;
        }
        // Without a dash, only the surest names count.
        let kind = if is_flag { self.kind } else { Text::Message };
        let is_header = is_flag && names::is_header(word);
        if !is_header && !names::may_be_credential(kind, word) {
            return None;
        }
        let place = self.argument_at(next);
        let value = &self.text[place.clone()];
        let is_secret = is_header || names::is_credential(kind, word, value);
        (is_secret && !value.starts_with(b"-")).then_some(place)
    }

    /// The password that the word at `bounds` holds or announces. `next` is where the following word starts.
    fn by_convention(
        &self,
        convention: Convention,
        bounds: &Range<usize>,
        next: Option<usize>,
    ) -> Option<Range<usize>> {
        let word = &self.text[bounds.clone()];
        let apart = || next.map(|next| self.argument_at(next));
        let joined_after =
            |length: usize| Some(self.value_at(bounds.start + length, self.starts_argument(bounds.start)));
        match (convention, word) {
            _ if is_any_of(word, &COMPILER_FLAGS) => None,
            (Convention::Short(flag) | Convention::Bundled(flag), [b'-', letter, rest @ ..])
                if *letter == flag =>
            {
                if rest.is_empty() {
                    apart()
                } else {
                    joined_after(2)
                }
            }
            (Convention::Bundled(flag), [b'-', bundle @ .., last])
                if *last == flag && bundle.iter().all(u8::is_ascii_alphabetic) =>
            {
                apart()
            }
            (Convention::Apart(flag), _) => match word.strip_prefix(flag.as_bytes())? {
                [] => apart(),
                [b'=', ..] => joined_after(flag.len() + 1),
                _ => None,
            },
            (Convention::JoinedP, [b'-', b'p', _, ..]) => joined_after(2),
            (Convention::AfterUser(separator), [first, ..]) if first.is_ascii_alphabetic() => {
                let start = memchr::memchr(separator, word)? + 1;
                let end = memchr::memrchr(b'@', word)
                    .filter(|&at| at >= start && separator == b'/')
                    .unwrap_or(word.len());
                Some(bounds.start + start..bounds.start + end)
            }
            _ => None,
        }
    }
}

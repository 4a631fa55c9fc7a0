//! Finding credentials in command lines and markers, so that they are not handed on.
//!
//! It goes by how programs take them: under a telling name, in a URL or a header, after one of a few programs'
//! short flags, or in a shape that its issuer made recognisable. A bare password among the arguments is not found.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Map, Value};

const MASK: &[u8] = b"***";

/// A name that ends in one of these names a credential, even with no separator before it, as `PGPASSWORD` does.
const NAME_ENDINGS: [&str; 16] = [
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
/// These do so only as the whole last word of a name, and only on a command line.
const LAST_WORDS: [&str; 10] =
    ["pass", "pwd", "pw", "key", "auth", "creds", "jwt", "pat", "sig", "signature"];
/// All that follows one of these headers is a credential, spaces included.
const HEADERS: [&str; 2] = ["authorization", "cookie"];
const SCHEMES: [&str; 6] = ["bearer", "basic", "token", "digest", "negotiate", "apikey"];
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
/// `--key=2` is a column to sort by.
const MIN_KEY_BYTES: usize = 8;
/// Programs, by how their names start, and the flag that takes their password.
const SHORT_FLAGS: [(&str, &str); 17] = [
    ("sshpass", "-p"),
    ("redis-", "-a"),
    ("valkey-", "-a"),
    ("mongo", "-p"),
    ("sqlcmd", "-P"),
    ("ldap", "-w"),
    ("zip", "-P"),
    ("unzip", "-P"),
    ("ipmitool", "-P"),
    ("mosquitto_", "-P"),
    ("cqlsh", "-p"),
    ("login", "-p"),
    ("curl", "-u"),
    ("curl", "--user"),
    ("curl", "-U"),
    ("curl", "--proxy-user"),
    ("curl", "-b"),
];
/// These take a password only as `-pPASSWORD`. After a bare `-p` comes something else.
const JOINED_P_PROGRAMS: [&str; 5] = ["mysql", "mariadb", "7z", "rar", "unrar"];

static ARE_KEPT: AtomicBool = AtomicBool::new(false);

/// Turns all masking off, for the rest of the process.
pub fn keep() {
    ARE_KEPT.store(true, Relaxed);
}

pub fn are_kept() -> bool {
    ARE_KEPT.load(Relaxed)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Text {
    /// Arguments between NULs, or else between spaces.
    CommandLine,
    /// A marker or an event's field. Words such as `key` are too common there to mean a credential.
    Message,
}

impl Text {
    /// With `***` in place of each credential.
    pub fn masked_bytes(self, text: &[u8]) -> Cow<'_, [u8]> {
        let secrets = self.secrets_in(text);
        if secrets.is_empty() {
            return Cow::Borrowed(text);
        }
        let mut masked = Vec::new();
        let mut copied_to = 0;
        for secret in secrets {
            masked.extend(&text[copied_to..secret.start]);
            masked.extend(MASK);
            copied_to = secret.end;
        }
        masked.extend(&text[copied_to..]);
        Cow::Owned(masked)
    }

    pub fn masked(self, text: &str) -> Cow<'_, str> {
        match self.masked_bytes(text.as_bytes()) {
            Cow::Borrowed(_) => Cow::Borrowed(text),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
        }
    }

    pub fn mask(self, text: &mut String) {
        if let Cow::Owned(masked) = self.masked(text) {
            *text = masked;
        }
    }

    /// Masks each string in it, and the whole value of any member whose name is a credential's.
    pub fn mask_json(self, value: &mut Value) {
        match value {
            Value::String(text) => self.mask(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(members) => self.mask_members(members),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    pub fn mask_members(self, members: &mut Map<String, Value>) {
        for (name, value) in members {
            let is_command_line =
                ends_with_any(name.as_bytes(), &["commandline", "cmdline"]) || name == "line";
            match value {
                Value::String(text)
                    if self.is_credential(name.as_bytes(), text.as_bytes()) && !are_kept() =>
                {
                    *text = String::from_utf8_lossy(MASK).into_owned();
                }
                _ if is_command_line => Text::CommandLine.mask_json(value),
                _ => self.mask_json(value),
            }
        }
    }

    /// Like [`Self::mask_in_place`], for the arguments of one command that lie apart in a record.
    pub fn mask_words_in_place(self, record: &mut [u8], words: &[Range<usize>]) {
        let mut joined: Vec<u8> =
            words.iter().flat_map(|word| record[word.clone()].iter().chain(&[0])).copied().collect();
        // A lone word is often a whole command line, in which spaces part the arguments.
        joined.pop();
        self.mask_in_place(&mut joined);
        let mut start = 0;
        for word in words {
            record[word.clone()].copy_from_slice(&joined[start..start + word.len()]);
            start += word.len() + 1;
        }
    }

    /// Overwrites each credential with as many `*`, for a record whose length must not change.
    pub fn mask_in_place(self, text: &mut [u8]) {
        for secret in self.secrets_in(text) {
            text[secret].fill(b'*');
        }
    }

    /// Like [`Self::mask_in_place`], for little-endian UTF-16.
    pub fn mask_utf16_in_place(self, text: &mut [u8]) {
        let units = text.as_chunks_mut::<2>().0;
        let narrowed: Vec<u8> = units.iter().map(|&[low, high]| if high == 0 { low } else { b'x' }).collect();
        for secret in self.secrets_in(&narrowed) {
            units[secret].fill([b'*', 0]);
        }
    }

    fn is_credential(self, name: &[u8], value: &[u8]) -> bool {
        if name.starts_with(b"--no-") {
            return false;
        }
        if self == Text::Message {
            // Android's markers call a window's handle its token, and print it as a number or an object.
            let is_handle = value.iter().all(u8::is_ascii_digit)
                || value.starts_with(b"0x")
                || value.iter().any(|byte| matches!(byte, b'{' | b'@'));
            return ends_with_any(name, &NAME_ENDINGS) && !(is_handle && ends_with_any(name, &["token"]));
        }
        let word = last_word(name);
        let is_path = matches!(value, [b'/' | b'~', ..] | [b'.', b'/', ..]);
        let is_setting =
            if word.eq_ignore_ascii_case(b"key") { value.len() < MIN_KEY_BYTES } else { value.len() < 2 };
        ends_with_any(name, &NAME_ENDINGS) || is_any_of(word, &LAST_WORDS) && !is_path && !is_setting
    }

    /// In order, and without overlaps.
    pub fn secrets_in(self, text: &[u8]) -> Vec<Range<usize>> {
        let is_plain_message = self == Text::Message
            && !text.iter().any(|byte| matches!(byte, b'=' | b':' | b'-' | b'_' | b'.'));
        if is_plain_message || are_kept() {
            return Vec::new();
        }
        let mut search = Search { text, kind: self, has_nuls: text.contains(&0), found: Vec::new() };
        search.find_named_values();
        search.find_in_urls();
        search.find_known_tokens();
        search.find_after_flags();
        search.found.retain(|secret| !secret.is_empty());
        search.found.sort_by_key(|secret| secret.start);
        search.found.dedup_by(|later, earlier| {
            let overlaps = later.start <= earlier.end;
            if overlaps {
                earlier.end = earlier.end.max(later.end);
            }
            overlaps
        });
        search.found
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'')
}

fn ends_word(byte: u8) -> bool {
    byte == 0 || byte.is_ascii_whitespace()
}

fn ends_with_any(name: &[u8], endings: &[&str]) -> bool {
    let letters =
        || name.iter().rev().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase);
    endings.iter().any(|ending| letters().take(ending.len()).eq(ending.bytes().rev()))
}

/// `key` for `--ssh-key`, `SSH_KEY` and `sshKey`.
fn last_word(name: &[u8]) -> &[u8] {
    let starts_word = |at: usize| {
        !name[at - 1].is_ascii_alphanumeric()
            || name[at].is_ascii_uppercase() && name[at - 1].is_ascii_lowercase()
    };
    &name[(1..name.len()).rfind(|&at| starts_word(at)).unwrap_or(0)..]
}

fn is_any_of(word: &[u8], words: &[&str]) -> bool {
    words.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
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
            &[quote, ..] if is_quote(quote) => {
                start + 1..self.end_from(start + 1, |byte| byte == quote || byte == 0)
            }
            [b'\\', b'"', ..] => start + 2..self.end_from(start + 2, |byte| matches!(byte, b'\\' | 0)),
            _ if self.kind == Text::Message => {
                start..self.end_from(start, |byte| ends_word(byte) || b"\"\\|&,;)".contains(&byte))
            }
            _ => start..self.end_from(start, |byte| ends_word(byte) || byte == b'"'),
        }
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
            let name_end = self.start_of_run(separator, |byte| is_quote(byte) || byte == b'\\');
            let name_start = self.start_of_run(name_end, is_name_byte);
            let name = &self.text[name_start..name_end];
            let is_header = ends_with_any(name, &HEADERS);
            if !is_header && !ends_with_any(name, &NAME_ENDINGS) && !is_any_of(last_word(name), &LAST_WORDS) {
                continue;
            }
            let is_colon = self.text[separator] == b':';
            let start = self.end_from(separator + 1, |byte| !(is_colon && byte == b' '));
            let value = match name_start.checked_sub(1).map(|before| self.text[before]) {
                // The quote is around the name and the value together.
                Some(quote) if is_quote(quote) && name_end == separator => {
                    start..self.end_from(start, |byte| byte == quote || byte == 0)
                }
                _ if is_header && !self.starts_argument(name_start) => self.header_value_at(start),
                _ => self.value_at(start, self.starts_argument(name_start)),
            };
            if is_header || self.kind.is_credential(name, &self.text[value.clone()]) {
                searched_to = value.end;
                self.found.push(value);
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

    fn find_known_tokens(&mut self) {
        let mut start = 0;
        for word in self.text.split(|&byte| !is_name_byte(byte)) {
            if word.len() >= MIN_TOKEN_BYTES
                && TOKEN_PREFIXES.iter().any(|prefix| word.starts_with(prefix.as_bytes()))
                && word.iter().any(u8::is_ascii_digit)
            {
                self.found.push(start..start + word.len());
            }
            start += word.len() + 1;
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

    /// `--password VALUE`, and the short flags of the programs that have been named so far.
    fn find_after_flags(&mut self) {
        let words = self.words();
        let mut password_flags: Vec<&str> = Vec::new();
        let mut takes_joined_p = false;
        let mut searched_to = 0;
        for (number, bounds) in words.iter().enumerate() {
            if bounds.start < searched_to {
                continue;
            }
            let word = &self.text[bounds.clone()];
            let next_value = || {
                let start = words.get(number + 1)?.start;
                Some(self.value_at(start, self.starts_argument(start)))
            };
            let joined_value = || self.value_at(bounds.start + 2, self.starts_argument(bounds.start));
            let secret = if !word.starts_with(b"-") {
                if self.kind == Text::CommandLine {
                    let name = word.rsplit(|byte| b"/\\".contains(byte)).next().unwrap_or(word);
                    let is_program = |program: &str| name.starts_with(program.as_bytes());
                    takes_joined_p |= JOINED_P_PROGRAMS.iter().any(|program| is_program(program));
                    for (program, flag) in SHORT_FLAGS {
                        if is_program(program) && !password_flags.contains(&flag) {
                            password_flags.push(flag);
                        }
                    }
                }
                None
            } else if password_flags.iter().any(|flag| word == flag.as_bytes()) {
                next_value()
            } else if takes_joined_p && word.starts_with(b"-p")
                || password_flags.iter().any(|flag| flag.len() == 2 && word.starts_with(flag.as_bytes()))
            {
                Some(joined_value())
            } else if word.iter().all(|&byte| is_name_byte(byte)) && ends_with_any(word, &NAME_ENDINGS)
                || is_any_of(last_word(word), &LAST_WORDS)
            {
                next_value().filter(|value| {
                    let value = &self.text[value.clone()];
                    !value.starts_with(b"-") && self.kind.is_credential(word, value)
                })
            } else {
                None
            };
            if let Some(secret) = secret {
                searched_to = secret.end;
                self.found.push(secret);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Text::{CommandLine, Message};

    /// Each credential is between « and ».
    fn check(kind: super::Text, marked: &str) {
        let text = marked.replace(['«', '»'], "");
        let parts = marked
            .split('«')
            .map(|part| part.split_once('»').map_or(part.to_owned(), |(_, rest)| format!("***{rest}")));
        let expected: String = parts.collect();
        assert_eq!(kind.masked(&text), expected);
        assert_eq!(kind.masked(&expected), expected, "masking twice changes it");
        let mut in_place = text.into_bytes();
        kind.mask_in_place(&mut in_place);
        assert_eq!(kind.masked_bytes(&in_place), expected.as_bytes(), "a cut would read otherwise");
    }

    #[test]
    fn credentials_among_arguments_are_masked() {
        for line in [
            "job.sh --password=«hunter2» --token «abc» -v",
            "env PGPASSWORD=«x» AWS_SECRET_ACCESS_KEY=«a/b+c» psql",
            "java -Ddb.password=«pw» -Dapi.key=«0123456789» -jar a.jar",
            "psql postgres://«me:s/e?t»@db/shop",
            "curl https://«me:pw»@host:8080/a?«sig=1&b=2» -o out",
            "curl -u «me:pw» -H Authorization: «Bearer abc.def» https://host/",
            "curl -H \"X-Api-Key: «a b»\" -H 'Cookie: «a=1; b=2»' host",
            "curl\0-H\0Authorization: «Basic dXNlcg==»\0-d\0{\"password\": \"«a b»\"}\0",
            "app\0--password=«two words»\0--secret\0«two more»\0file\0",
            "sh\0-c\0app --password=«pw» file\0",
            "/usr/bin/mysql -uroot -p«pw» shop",
            "sshpass -p «pw» ssh host",
            "redis-cli -a «pw» get k",
            "docker login -u me -p «pw» registry",
            "app root:«pw»@tcp(db)/shop",
            "gh auth «ghp_0123456789abcdefghij»",
            "app.exe /password:«pw» \"Server=db;Pwd=«pw;»\"",
        ] {
            check(CommandLine, line);
        }
    }

    #[test]
    fn ordinary_arguments_stay() {
        for line in [
            "sort --key=2 -u data",
            "cc1 -fprofile-use --param max-tokens=5 -o a.o",
            "psql --no-password shop --password-file=/run/pw",
            "mysql -p shop",
            "mkdir -p build/out",
            "env PWD=/home/me ffmpeg -pass 1",
            "git clone git@host:me/repo.git",
            "docker run app:1.2@sha256:0123",
            "curl http://host:8080/@me",
        ] {
            check(CommandLine, line);
        }
    }

    #[test]
    fn a_message_loses_only_what_is_surely_a_credential() {
        for message in [
            "B|42|GET /pay?token=«abc»&page=2",
            "S|42|connect redis://«:pw»@cache|7",
            "{\"apiKey\":\"«abc»\",\"page\":2}",
            "cache get key=user-profile-17",
            "relayout token=android.os.BinderProxy@1f2e",
            "lexer::Token::next",
        ] {
            check(Message, message);
        }
    }
}

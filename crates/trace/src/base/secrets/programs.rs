//! The programs that take a password after a flag, or in a form, that says nothing of passwords.

use Convention::{AfterUser, Apart, Bundled, JoinedP, Short};

/// How a program takes its password.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Convention {
    /// After this short flag, either joined to the flag or as the next argument.
    Short(u8),
    /// Like `Short`, and the flag may also end a bundle of flags, as in `curl -su`.
    Bundled(u8),
    /// Only as the argument after this flag.
    Apart(&'static str),
    /// Only as `-pPASSWORD`. The argument after a lone `-p` is something else.
    JoinedP,
    /// After this byte in an argument that is no flag, as in `scott/tiger@db` or `me%password`.
    AfterUser(u8),
}

/// The start of each program's name, with one of its conventions.
const PROGRAMS: [(&str, Convention); 26] = [
    ("7z", JoinedP),
    ("cqlsh", Short(b'p')),
    ("curl", Apart("--proxy-user")),
    ("curl", Apart("--user")),
    ("curl", Bundled(b'U')),
    ("curl", Bundled(b'b')),
    ("curl", Bundled(b'u')),
    ("ipmitool", Short(b'P')),
    ("ldap", Short(b'w')),
    ("login", Apart("-p")),
    ("mariadb", JoinedP),
    ("mongo", Short(b'p')),
    ("mosquitto_", Short(b'P')),
    ("mysql", JoinedP),
    ("rar", JoinedP),
    ("redis-", Short(b'a')),
    ("rman", AfterUser(b'/')),
    ("rpcclient", AfterUser(b'%')),
    ("smbclient", AfterUser(b'%')),
    ("sqlcmd", Short(b'P')),
    ("sqlplus", AfterUser(b'/')),
    ("sshpass", Short(b'p')),
    ("unrar", JoinedP),
    ("unzip", Short(b'P')),
    ("valkey-", Short(b'a')),
    ("zip", Short(b'P')),
];

/// Flags that only look like `-pPASSWORD`. They occur when a compiler builds a file named like one of [`PROGRAMS`].
pub const COMPILER_FLAGS: [&str; 5] = ["-pthread", "-pipe", "-pedantic", "-pie", "-pg"];

/// The conventions of the program that `argument` names, if any. A name with a dot, such as `login.c`, is no program.
pub fn conventions_of(argument: &[u8]) -> impl Iterator<Item = Convention> {
    let file = argument.rsplit(|byte| b"/\\".contains(byte)).next().unwrap_or_default().to_ascii_lowercase();
    let name = file.strip_suffix(b".exe").unwrap_or(&file).to_vec();
    let is_named = move |program: &str| name.starts_with(program.as_bytes()) && !name.contains(&b'.');
    PROGRAMS.into_iter().filter(move |(program, _)| is_named(program)).map(|(_, convention)| convention)
}

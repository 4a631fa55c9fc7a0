//! Picks the words of a command line by which a person would tell one run of a program from another.

/// Programs whose first argument that is no flag says what they are to do.
const PROGRAMS_WITH_SUBCOMMANDS: &str = "adb apk apt apt-get aws az bazel brew btrfs bun bundle cargo composer conda deno \
    dnf docker dotnet etcdctl gcloud gh git go gradle helm hg ip kubectl make mvn ninja nix npm openssl pacman perf pip pip3 \
    pnpm podman poetry rake redis-cli restic rustup svn systemctl terraform uv valkey-cli yarn yum zfs zpool";

/// The first argument that is a URL or names a file, such as a script. A file loses its folder, and a URL keeps only
/// its host and path.
pub fn telling_argument(command_line: &str) -> Option<&str> {
    let mut arguments = command_line.split(' ').skip(1).filter(|argument| !argument.starts_with('-'));
    arguments.find_map(|argument| match argument.split_once("://") {
        Some((_scheme, rest)) => host_and_path(rest),
        None => argument.rsplit('/').next().filter(|name| has_extension(name)),
    })
}

/// The subcommand of a program that is known to take one: `commit` in `git commit -a`. To any other program, a plain
/// word could be a password.
pub fn subcommand(command_line: &str) -> Option<&str> {
    let mut words = command_line.split(' ');
    let program = words.next()?.rsplit(['/', '\\']).next()?.trim_end_matches(".exe");
    if !PROGRAMS_WITH_SUBCOMMANDS.split(' ').any(|known| known == program) {
        return None;
    }
    // Only a short flag with a number, such as a port, is passed over. Quoting is lost, so after any other flag a word
    // could be part of its value.
    let mut word = words.next()?;
    while let [b'-', _] = word.as_bytes() {
        if !words.next()?.chars().all(|c| c.is_ascii_digit() || c == '.') {
            return None;
        }
        word = words.next()?;
    }
    let is_plain = word.starts_with(|first: char| first.is_ascii_alphabetic())
        && word.chars().all(|c| c.is_ascii_alphabetic() || c == '-');
    is_plain.then_some(word)
}

/// What a server says that it is doing, if it has replaced its arguments with a title: `nginx: worker process`.
pub fn title(command_line: &str) -> Option<&str> {
    let (program, title) = command_line.split_once(' ')?;
    program.ends_with(':').then_some(title.trim())
}

fn host_and_path(url: &str) -> Option<&str> {
    let without_query = url.split(['?', '#']).next()?;
    let telling = without_query.rsplit('@').next()?.trim_end_matches('/');
    if telling.is_empty() { None } else { Some(telling) }
}

fn has_extension(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(stem, extension)| {
        !stem.is_empty() && !extension.is_empty() && extension.chars().all(|c| c.is_ascii_alphabetic())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_or_a_url_tells_a_run_and_a_password_or_a_query_never_does() {
        assert_eq!(telling_argument("python3 -u tools/gen.py out.c"), Some("gen.py"));
        assert_eq!(
            telling_argument("curl -o /dev/null http://10.0.0.1:80/a/b?token=1"),
            Some("10.0.0.1:80/a/b")
        );
        assert_eq!(telling_argument("psql postgres://me:secret@db:5432/"), Some("db:5432"));
        assert_eq!(telling_argument("sleep 1.5"), None);
    }

    #[test]
    fn a_subcommand_is_never_a_word_that_could_be_a_password() {
        for (line, expected) in [
            ("/usr/bin/git cherry-pick a1", Some("cherry-pick")),
            ("redis-cli -p 6379 KEYS a:*", Some("KEYS")),
            ("redis-cli --raw AUTH hunter", None),
            ("docker --config hunter run", None),
            ("yarn --silent db:login hunter", None),
            ("mvn -Dpassword=correct horse deploy", None),
            ("./login hunter", None),
            ("sh -c for i in 1", None),
        ] {
            assert_eq!(subcommand(line), expected, "{line}");
        }
    }

    #[test]
    fn a_title_follows_a_name_with_a_colon() {
        assert_eq!(["nginx: worker process", "nginx -g a: b"].map(title), [Some("worker process"), None]);
    }
}

//! Picks the words of a command line by which a person would tell one run of a program from another.

/// The first argument that is a URL or names a file, such as a script. A file loses its folder, and a URL keeps only
/// its host and path.
pub fn telling_argument(command_line: &str) -> Option<&str> {
    let mut arguments = command_line.split(' ').skip(1).filter(|argument| !argument.starts_with('-'));
    arguments.find_map(|argument| match argument.split_once("://") {
        Some((_scheme, rest)) => host_and_path(rest),
        None => argument.rsplit('/').next().filter(|name| has_extension(name)),
    })
}

/// The first argument that is a plain word, which is most often a subcommand: `commit` in `git -C .. commit`.
pub fn subcommand(command_line: &str) -> Option<&str> {
    // Shells and interpreters take a whole program after these flags.
    let mut arguments =
        command_line.split(' ').skip(1).take_while(|argument| !matches!(*argument, "-c" | "-e"));
    arguments.find(|argument| {
        argument.len() > 1
            && argument.starts_with(|first: char| first.is_ascii_alphabetic())
            && argument.chars().all(|c| c.is_ascii_alphabetic() || c == '-')
    })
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
    fn a_subcommand_is_a_plain_word_and_never_part_of_a_script() {
        let lines = ["git -C .. cherry-pick a1", "redis-cli -p 6379 KEYS a:*", "sh -c for i in 1", "sleep 2"];
        assert_eq!(lines.map(subcommand), [Some("cherry-pick"), Some("KEYS"), None, None]);
    }

    #[test]
    fn a_title_follows_a_name_with_a_colon() {
        assert_eq!(["nginx: worker process", "nginx -g a: b"].map(title), [Some("worker process"), None]);
    }
}

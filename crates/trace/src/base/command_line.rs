//! Picks the argument by which a person would tell one run of a program from another.

/// The first argument that is a URL or names a file, such as a script. A file loses its folder, and a URL keeps only
/// its path, or its host if it has no path.
pub fn telling_argument(command_line: &str) -> Option<&str> {
    let mut arguments = command_line.split(' ').skip(1).filter(|argument| !argument.starts_with('-'));
    arguments.find_map(|argument| match argument.split_once("://") {
        Some((_scheme, rest)) => path_or_host(rest),
        None => argument.rsplit('/').next().filter(|name| has_extension(name)),
    })
}

fn path_or_host(url: &str) -> Option<&str> {
    let without_query = url.split(['?', '#']).next()?;
    let without_user = without_query.rsplit('@').next()?;
    let telling = match without_user.find('/') {
        Some(slash) if slash + 1 < without_user.len() => &without_user[slash..],
        _ => without_user.trim_end_matches('/'),
    };
    if telling.is_empty() { None } else { Some(telling) }
}

fn has_extension(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(stem, extension)| {
        !stem.is_empty() && !extension.is_empty() && extension.chars().all(|c| c.is_ascii_alphabetic())
    })
}

#[cfg(test)]
mod tests {
    use super::telling_argument;

    #[test]
    fn a_script_or_a_url_tells_a_run_and_a_password_or_a_query_never_does() {
        assert_eq!(telling_argument("python3 -u tools/gen.py out.c"), Some("gen.py"));
        assert_eq!(telling_argument("curl -o /dev/null http://10.0.0.1:80/a/b?token=1"), Some("/a/b"));
        assert_eq!(telling_argument("psql postgres://me:secret@db:5432/"), Some("db:5432"));
        assert_eq!(telling_argument("sleep 1.5"), None);
    }
}

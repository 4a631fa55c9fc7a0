//! Groups names that differ only in their numbers, such as those of a pool's threads or of numbered slices.

/// `name` with a `*` for each number, so that `worker-1` and `worker-12` both become `worker-*`.
pub fn without_numbers(name: &str) -> String {
    // Android numbers its binder threads in hexadecimal.
    let is_hexadecimal =
        |end: &str| !end.is_empty() && end.chars().all(|c| matches!(c, '0'..='9' | 'A'..='F'));
    let name = match name.rsplit_once('_') {
        Some((start, end)) if is_hexadecimal(end) => format!("{start}_0"),
        _ => name.to_owned(),
    };
    let mut pattern = String::with_capacity(name.len());
    for c in name.chars() {
        if !c.is_ascii_digit() {
            pattern.push(c);
        } else if !pattern.ends_with('*') {
            pattern.push('*');
        }
    }
    pattern
}

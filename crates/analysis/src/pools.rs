//! What the threads of a pool, or numbered slices, have in common.

/// With `*` for each number.
pub fn without_numbers(name: &str) -> String {
    // Android numbers its binder threads in hexadecimal.
    let is_hexadecimal =
        |end: &str| !end.is_empty() && end.chars().all(|c| matches!(c, '0'..='9' | 'A'..='F'));
    let name = match name.rsplit_once('_') {
        Some((start, end)) if is_hexadecimal(end) => format!("{start}_0"),
        _ => name.to_owned(),
    };
    let mut family = String::with_capacity(name.len());
    for c in name.chars() {
        if !c.is_ascii_digit() {
            family.push(c);
        } else if !family.ends_with('*') {
            family.push('*');
        }
    }
    family
}

//! x
#[allow(dead_code)]
mod support;

#[test]
fn seeds() {
    for (name, bytes) in support::samples::variants(&support::samples::ping_pong(12)) { std::fs::write(format!("/tmp/seeds/{name}"), bytes).unwrap(); }
}

//! Describes what a `poll`, a `select` or an `epoll_wait` waits on.

use runlane_trace::base::bytes::{text, u16_at, u32_at};
use runlane_trace::event::{Timeout, WaitTarget};
use runlane_trace::format::linux::CallShape;

use super::descriptors::{Access, Descriptors};
use super::waits::{BlockedCall, WaitObject};
use super::{MILLISECOND, files};

/// A larger set is a server's, of which no one descriptor tells anything.
const MAX_DESCRIBED: usize = 16;
/// The most descriptors that are counted.
const MAX_COUNTED: usize = 4096;
const MAX_NAMED: usize = 3;
/// The size of a `struct pollfd`, which has a descriptor, the wanted events and the returned ones.
const POLL_ENTRY_BYTES: usize = 8;

type Watched = (i32, Access);

fn access_of(events: u32) -> Access {
    // The bits are the same for `poll` and `epoll`.
    if events & libc::POLLOUT as u32 != 0 { Access::Write } else { Access::Read }
}

fn poll_set(entries: &[u8]) -> Vec<Watched> {
    let watched = |entry: &[u8]| Some((u32_at(entry, 0)? as i32, access_of(u16_at(entry, 4)?.into())));
    // A negative descriptor is a place that is not in use.
    entries.chunks(POLL_ENTRY_BYTES).filter_map(watched).filter(|&(descriptor, _)| descriptor >= 0).collect()
}

fn select_set(bits: &[u8], count: usize, access: Access) -> impl Iterator<Item = Watched> {
    let is_set = |&index: &usize| bits.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1);
    (0..count).filter(is_set).map(move |index| (index as i32, access))
}

/// Parses the lines `tfd: 5 events: 19 data: …` of an epoll descriptor's `fdinfo`.
fn epoll_set(info: &str) -> Vec<Watched> {
    let watched = |line: &str| {
        let mut words = line.strip_prefix("tfd:")?.split_whitespace();
        Some((words.next()?.parse().ok()?, access_of(u32::from_str_radix(words.nth(1)?, 16).ok()?)))
    };
    info.lines().filter_map(watched).take(MAX_COUNTED).collect()
}

fn set_and_timeout(call: &BlockedCall, shape: CallShape) -> (Vec<Watched>, Timeout) {
    let arguments = call.arguments;
    let in_milliseconds = |argument: u64| {
        u64::try_from(argument as i32).map_or(Timeout::Never, |count| Timeout::After(count * MILLISECOND))
    };
    match shape {
        CallShape::Poll => {
            let count = (arguments[1] as u32 as usize).min(MAX_COUNTED);
            let timeout = if call.name == "poll" {
                in_milliseconds(arguments[2])
            } else {
                call.timeout_after(arguments[2], 1)
            };
            (poll_set(&call.memory().bytes(arguments[0], count * POLL_ENTRY_BYTES)), timeout)
        }
        CallShape::Select => {
            let count = (arguments[0] as u32 as usize).min(MAX_COUNTED);
            let [reading, writing] =
                [1, 2].map(|index| call.memory().bytes(arguments[index], count.div_ceil(8)));
            let set =
                select_set(&writing, count, Access::Write).chain(select_set(&reading, count, Access::Read));
            let fraction_nanos = if call.name == "select" { 1000 } else { 1 };
            (set.collect(), call.timeout_after(arguments[4], fraction_nanos))
        }
        _ => {
            let info = files::read(call.task, &format!("fdinfo/{}", arguments[0] as i32)).unwrap_or_default();
            let timeout = if call.name == "epoll_pwait2" {
                call.timeout_after(arguments[3], 1)
            } else {
                in_milliseconds(arguments[3])
            };
            (epoll_set(&text(&info)), timeout)
        }
    }
}

/// One object that stands for all of `objects`.
fn summary(mut objects: Vec<WaitObject>) -> WaitObject {
    // A server goes on serving its other clients while one connection is stuck.
    let is_serving = objects.iter().any(|object| object.target == WaitTarget::Listener);
    if !is_serving && let Some(index) = objects.iter().position(|object| object.tcp_trouble.is_some()) {
        return objects.swap_remove(index);
    }
    objects.dedup_by(|next, previous| next.name == previous.name);
    if objects.len() <= 1 {
        return objects.pop().unwrap_or(WaitObject::nameless(WaitTarget::Events));
    }
    let first = &objects[0];
    // A child's output and its errors, or several connections to servers, are one kind of wait.
    let is_one_kind = matches!(first.target, WaitTarget::Server | WaitTarget::Pipe)
        && objects.iter().all(|object| object.target == first.target);
    let is_one_holder = objects.iter().all(|object| object.holder == first.holder);
    let names: Vec<&str> = objects.iter().take(MAX_NAMED).map(|object| object.name.as_str()).collect();
    let more = if objects.len() > MAX_NAMED {
        format!(" and {} more", objects.len() - MAX_NAMED)
    } else {
        String::new()
    };
    WaitObject {
        target: if is_one_kind { first.target } else { WaitTarget::Events },
        name: names.join(", ") + &more,
        is_write: is_one_kind && objects.iter().all(|object| object.is_write),
        tcp_trouble: None,
        holder: first.holder.clone().filter(|_| is_one_kind && is_one_holder),
    }
}

pub fn describe(
    call: &BlockedCall,
    shape: CallShape,
    descriptors: &mut Descriptors,
) -> (WaitObject, Timeout) {
    let (set, timeout) = set_and_timeout(call, shape);
    if set.is_empty() && timeout != Timeout::Never {
        return (WaitObject::nameless(WaitTarget::Timer), timeout);
    }
    if set.len() > MAX_DESCRIBED {
        let at_least = if set.len() >= MAX_COUNTED { "at least " } else { "" };
        return (
            WaitObject::new(WaitTarget::Events, format!("{at_least}{} descriptors", set.len())),
            timeout,
        );
    }
    let mut objects = Vec::new();
    for (descriptor, access) in set {
        // A loop wakes itself through descriptors of its own, which say nothing of what it waits for.
        if descriptors.has_both_ends(call, descriptor, access) {
            continue;
        }
        let mut object = descriptors.describe(call, descriptor, access);
        // A file on a disk is always ready, so one that a thread waits for here is a named pipe.
        if object.target == WaitTarget::File {
            object.target = WaitTarget::Pipe;
        }
        if !matches!(object.target, WaitTarget::Events | WaitTarget::Timer | WaitTarget::Signal) {
            objects.push(object);
        }
    }
    objects.sort_by(|one, other| (one.target, &one.name).cmp(&(other.target, &other.name)));
    (summary(objects), timeout)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_call_lists_its_descriptors_in_its_own_way() {
        let entries = [[3, 0, 0, 0, 1, 0, 0, 0], [255, 255, 255, 255, 1, 0, 0, 0], [9, 0, 0, 0, 5, 0, 0, 0]];
        assert_eq!(poll_set(entries.as_flattened()), [(3, Access::Read), (9, Access::Write)]);
        assert_eq!(poll_set(&[3, 0, 0]), []);
        let selected: Vec<_> = select_set(&[0b1000, 0b110], 10, Access::Read).collect();
        assert_eq!(selected, [(3, Access::Read), (9, Access::Read)]);
        let info = "pos:\t0\ntfd:       12 events:       1c data: c  pos:0 ino:7 sdev:8\ntfd: x\n";
        assert_eq!(epoll_set(info), [(12, Access::Write)]);
    }
}

//! Binder calls, as slices of the caller and of the thread that serves it. They have the names that Perfetto gives them.

use rustc_hash::FxHashMap;

use super::slices::{Opening, Slices, TrackKey};
use crate::event::{Emit, SliceKind, Tid, Time};
use crate::format::step::Place;

/// The keys of the two slices that last.
const CALL: u64 = 0;
const REPLY: u64 = 1;

#[derive(Clone, Copy)]
pub struct Sent {
    pub time: Time,
    pub tid: i32,
    pub code: u32,
    pub is_reply: bool,
    pub is_one_way: bool,
}

#[derive(Default)]
pub struct Binder {
    /// By id, until they are received.
    in_flight: FxHashMap<u32, Sent>,
}

fn opening(time: Time, name: &str, key: u64) -> Opening {
    Opening {
        time,
        name: name.to_owned(),
        kind: SliceKind::Binder,
        key,
        place: Place::Thread,
        pid: None,
        arguments: None,
        peer: None,
        writer: None,
    }
}

fn track(tid: i32) -> TrackKey {
    TrackKey::Thread(tid, String::new())
}

impl Binder {
    pub fn send(&mut self, id: u32, sent: Sent, slices: &mut Slices, out: &mut impl Emit) {
        self.in_flight.insert(id, sent);
        let call = |name: &str| Opening {
            arguments: Some(format!(r#"{{"code":{}}}"#, sent.code)),
            ..opening(sent.time, name, CALL)
        };
        if sent.is_reply {
            slices.end(&track(sent.tid), opening(sent.time, "", REPLY), out);
        } else if sent.is_one_way {
            slices.whole(track(sent.tid), call("binder transaction async"), sent.time, out);
        } else {
            slices.begin(track(sent.tid), call("binder transaction"), out);
        }
    }

    pub fn receive(&mut self, id: u32, time: Time, tid: i32, slices: &mut Slices, out: &mut impl Emit) {
        let Some(sent) = self.in_flight.remove(&id) else { return };
        let served = |name: &str| Opening {
            peer: Some((Tid(sent.tid as u32), sent.time)),
            ..opening(time, name, REPLY)
        };
        if sent.is_reply {
            slices.end(&track(tid), opening(time, "", CALL), out);
        } else if sent.is_one_way {
            slices.whole(track(tid), served("binder async rcv"), time, out);
        } else {
            slices.set_peer(&track(sent.tid), CALL, (Tid(tid as u32), time));
            slices.begin(track(tid), served("binder reply"), out);
        }
    }
}

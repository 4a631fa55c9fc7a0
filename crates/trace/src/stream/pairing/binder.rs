//! Turns Android's binder calls into slices of the calling and the serving thread, named as Perfetto names them.
//!
//! Binder is Android's mechanism for calls between processes. A *slice* is a named span of a thread's work, and an
//! *edge* is its beginning or its end.

use rustc_hash::FxHashMap;

use super::slices::{OpenSlices, SliceEdge, TrackKey};
use crate::event::{Emit, SliceKind, Tid, Time};
use crate::format::step::SlicePlacement;

// The pairing keys of the caller's slice and of the serving thread's slice.
const CALL: u64 = 0;
const REPLY: u64 = 1;

/// A call or a reply that was sent.
#[derive(Clone, Copy)]
pub struct SentTransaction {
    pub time: Time,
    pub tid: i32,
    /// The number of the method that is called.
    pub code: u32,
    pub is_reply: bool,
    pub is_one_way: bool,
}

#[derive(Default)]
pub struct Binder {
    /// The transactions that were sent and not yet received, by id.
    in_flight: FxHashMap<u32, SentTransaction>,
}

fn binder_edge(time: Time, name: &str, key: u64) -> SliceEdge {
    SliceEdge {
        time,
        name: name.to_owned(),
        kind: SliceKind::Binder,
        key,
        place: SlicePlacement::Thread,
        pid: None,
        arguments: None,
        peer: None,
        writer: None,
    }
}

fn main_track(tid: i32) -> TrackKey {
    TrackKey::Thread(tid, String::new())
}

impl Binder {
    pub fn send(&mut self, id: u32, sent: SentTransaction, slices: &mut OpenSlices, out: &mut impl Emit) {
        self.in_flight.insert(id, sent);
        let call = |name: &str| SliceEdge {
            arguments: Some(format!(r#"{{"code":{}}}"#, sent.code)),
            ..binder_edge(sent.time, name, CALL)
        };
        if sent.is_reply {
            // The serving thread has finished.
            slices.end(&main_track(sent.tid), binder_edge(sent.time, "", REPLY), out);
        } else if sent.is_one_way {
            slices.emit_whole(main_track(sent.tid), call("binder transaction async"), sent.time, out);
        } else {
            slices.begin(main_track(sent.tid), call("binder transaction"), out);
        }
    }

    /// Handles the arrival of transaction `id` at thread `tid`.
    pub fn receive(&mut self, id: u32, time: Time, tid: i32, slices: &mut OpenSlices, out: &mut impl Emit) {
        let Some(sent) = self.in_flight.remove(&id) else { return };
        let served = |name: &str| SliceEdge {
            peer: Some((Tid(sent.tid as u32), sent.time)),
            ..binder_edge(time, name, REPLY)
        };
        if sent.is_reply {
            // The caller has its answer.
            slices.end(&main_track(tid), binder_edge(time, "", CALL), out);
        } else if sent.is_one_way {
            slices.emit_whole(main_track(tid), served("binder async rcv"), time, out);
        } else {
            slices.set_peer(&main_track(sent.tid), CALL, (Tid(tid as u32), time));
            slices.begin(main_track(tid), served("binder reply"), out);
        }
    }
}

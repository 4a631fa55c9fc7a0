//! Waits on a TCP connection that the recorder found to be stuck.

use runlane_trace::event::TcpTrouble;

use super::{Cause, Label, Object, ObjectKind};
use crate::LoadedTrace;
use crate::code::Mechanism;
use crate::graph::Wait;

pub fn label(loaded: &LoadedTrace, wait: &Wait) -> Option<Label> {
    let trouble = loaded.call(wait.call?.id).tcp_trouble?;
    // A reader on this machine is slow for a reason of its own, which its path shows. Only a timer resends a packet.
    if trouble == TcpTrouble::ZeroWindow && wait.link.is_some() {
        return None;
    }
    let socket = Object { mechanism: Some(Mechanism::Tcp(trouble)), ..Object::of(ObjectKind::Socket) };
    Some(Label::shown(Cause::Network, socket))
}

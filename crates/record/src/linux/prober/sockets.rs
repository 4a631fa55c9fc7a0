//! Describes a socket by its peer, going by the kernel's tables of sockets.

use std::net::SocketAddr;

use runlane_trace::event::WaitTarget;
use rustc_hash::FxHashMap;

use super::MILLISECOND;
use super::descriptors::Access;
use super::holders::{Holders, OpenFile};
use super::socket_tables::{InetSocket, SocketTables};
use super::tcp_trouble::{Connection, TroubleSearch};
use super::waits::{BlockedCall, Effort, WaitObject};
use crate::linux::machine;

/// A description that may still change, such as that of a connection that is being made, is trusted for this long.
const UNSETTLED_NANOS: u64 = 10 * MILLISECOND;
/// After the tables were read, a brief wait does not have them read again for this many times as long as that took.
const REST_FACTOR: u64 = 50;
const MAX_REMEMBERED: usize = 4096;

#[derive(Clone)]
struct SocketDescription {
    target: WaitTarget,
    name: String,
    /// The inode of the socket at the other end, if that is on this machine. Until a server has accepted a connection,
    /// it is the server's listening socket.
    peer: Option<u64>,
    is_settled: bool,
    /// `None` unless it is a TCP connection.
    connection: Option<Connection>,
}

#[derive(Default)]
pub struct Sockets {
    /// By inode, with the time at which the tables were read.
    known: FxHashMap<u64, (u64, SocketDescription)>,
    troubles: TroubleSearch,
    next_quick_reading: u64,
}

fn open_file(inode: u64) -> OpenFile {
    OpenFile { link: format!("socket:[{inode}]"), access: None }
}

fn is_served_by(listener: &InetSocket, address: SocketAddr) -> bool {
    listener.local.port() == address.port()
        && (listener.local.ip().is_unspecified() || listener.local.ip() == address.ip())
}

fn describe_inet(own: &InetSocket, all: &[InetSocket]) -> SocketDescription {
    let protocol = if own.is_udp { " (UDP)" } else { "" };
    let same_protocol = || all.iter().filter(|other| other.is_udp == own.is_udp);
    let listener_of = |address: SocketAddr| {
        same_protocol().find(|other| other.remote.port() == 0 && is_served_by(other, address))
    };
    if own.remote.port() == 0 {
        let name = format!("{}{protocol}", own.local);
        return SocketDescription {
            target: WaitTarget::Listener,
            name,
            peer: None,
            is_settled: !own.is_udp,
            connection: None,
        };
    }
    let other_end = same_protocol().find(|other| other.local == own.remote && other.remote == own.local);
    let peer = other_end.map(|other| other.inode).filter(|&inode| inode != 0);
    let ends = Connection { inode: own.inode, local: own.local, remote: own.remote };
    let connection = (!own.is_udp).then_some(ends);
    // A client's port is chosen by chance, and would only keep its connections from adding up.
    if !own.is_udp && listener_of(own.local).is_some() {
        let name = format!("{} on port {}", own.remote.ip(), own.local.port());
        return SocketDescription { target: WaitTarget::Peer, name, peer, is_settled: true, connection };
    }
    // A listener for any address serves only this machine's addresses.
    let is_local = ends.is_on_this_machine();
    let listener = listener_of(own.remote).filter(|_| is_local).map(|listener| listener.inode);
    SocketDescription {
        target: WaitTarget::Server,
        name: format!("{}{protocol}", own.remote),
        peer: peer.or(listener),
        is_settled: peer.is_some() || !is_local,
        connection,
    }
}

fn describe(tables: &SocketTables, inode: u64) -> Option<SocketDescription> {
    if let Some(own) = tables.unix(inode) {
        let peer = own.peer.and_then(|peer| tables.unix(peer));
        let (target, name) = match (own.path, peer.and_then(|peer| peer.path)) {
            (Some(path), _) if own.peer.is_none() => (WaitTarget::Listener, path),
            (Some(path), _) => (WaitTarget::Peer, path),
            (None, Some(path)) => (WaitTarget::Server, path),
            (None, None) => (WaitTarget::Peer, open_file(inode).link),
        };
        let is_settled = own.peer.is_some() || target == WaitTarget::Listener;
        return Some(SocketDescription { target, name, peer: own.peer, is_settled, connection: None });
    }
    let mut all = tables.tcp();
    if all.iter().all(|socket| socket.inode != inode) {
        all = tables.udp();
    }
    Some(describe_inet(all.iter().find(|socket| socket.inode == inode)?, &all))
}

impl Sockets {
    fn description(&mut self, call: &BlockedCall, inode: u64) -> SocketDescription {
        let now = machine::now();
        let may_read = call.effort == Effort::Thorough || now >= self.next_quick_reading;
        let unknown = SocketDescription {
            target: WaitTarget::Peer,
            name: open_file(inode).link,
            peer: None,
            is_settled: false,
            connection: None,
        };
        match self.known.get(&inode) {
            Some((time, known)) if known.is_settled || now < time + UNSETTLED_NANOS || !may_read => {
                return known.clone();
            }
            None if !may_read => return SocketDescription { name: String::new(), ..unknown },
            _ => {}
        }
        if self.known.len() >= MAX_REMEMBERED {
            self.known.clear();
        }
        let description = describe(&SocketTables::of(call.task), inode).unwrap_or(unknown);
        let read_at = machine::now();
        self.next_quick_reading = read_at + (read_at - now) * REST_FACTOR;
        self.known.insert(inode, (read_at, description.clone()));
        description
    }

    /// The other socket, if this is one of a nameless pair.
    pub fn other_of_pair(&mut self, call: &BlockedCall, inode: u64) -> Option<OpenFile> {
        let description = self.description(call, inode);
        description.peer.filter(|_| description.name == open_file(inode).link).map(open_file)
    }

    pub fn describe(
        &mut self,
        call: &BlockedCall,
        inode: u64,
        access: Access,
        holders: &mut Holders,
    ) -> WaitObject {
        let SocketDescription { target, name, peer, connection, .. } = self.description(call, inode);
        let holder = peer.and_then(|peer| holders.of(call, open_file(peer)));
        let mut object = WaitObject { holder, ..WaitObject::new(target, name) };
        // A server that waits for a client's next request does not depend on what it sent last.
        let depends_on_sending = target == WaitTarget::Server || access == Access::Write;
        if let Some(connection) = connection
            && call.effort == Effort::Thorough
            && depends_on_sending
        {
            object.tcp_trouble = self.troubles.trouble(call.task, connection, peer);
        }
        object
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_two_ends_of_a_connection_are_told_apart_by_the_listener() {
        let socket = |inode: u64, local: &str, remote: &str| InetSocket {
            inode,
            local: local.parse().unwrap(),
            remote: remote.parse().unwrap(),
            is_udp: false,
        };
        let all = [
            socket(1, "0.0.0.0:80", "0.0.0.0:0"),
            socket(2, "127.0.0.1:80", "127.0.0.1:5000"),
            socket(3, "127.0.0.1:5000", "127.0.0.1:80"),
            socket(4, "127.0.0.1:5001", "127.0.0.1:80"),
            socket(5, "10.0.0.2:5002", "10.0.0.9:80"),
        ];
        let described = all.each_ref().map(|own| describe_inet(own, &all));
        assert_eq!(
            described.each_ref().map(|own| (own.target, own.name.as_str(), own.peer)),
            [
                (WaitTarget::Listener, "0.0.0.0:80", None),
                (WaitTarget::Peer, "127.0.0.1 on port 80", Some(3)),
                (WaitTarget::Server, "127.0.0.1:80", Some(2)),
                (WaitTarget::Server, "127.0.0.1:80", Some(1)),
                (WaitTarget::Server, "10.0.0.9:80", None),
            ]
        );
    }
}

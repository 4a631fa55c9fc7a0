//! Finds out what holds up a TCP connection that a thread waits on. It asks for the state of that one connection, so
//! the cost does not follow the machine's traffic.

use std::net::SocketAddr;

use runlane_trace::base::bytes::text;
use runlane_trace::event::TcpTrouble;
use rustc_hash::FxHashMap;

use super::socket_tables::{SocketTables, TcpStatus};
use super::{MILLISECOND, files};
use crate::linux::machine;
use crate::linux::records::Task;

/// One reading of `/proc/net/tcp` is reused for this long, so that a `poll` on many sockets needs only one.
const TABLE_NANOS: u64 = 20 * MILLISECOND;

#[derive(Clone, Copy)]
pub struct Connection {
    pub inode: u64,
    pub local: SocketAddr,
    pub remote: SocketAddr,
}

impl Connection {
    pub fn is_on_this_machine(&self) -> bool {
        self.remote.ip().is_loopback() || self.remote.ip() == self.local.ip()
    }
}

pub struct TroubleSearch {
    /// How many connections full listen queues had dropped when the recording began.
    first_overflows: Option<u64>,
    /// Where netlink has no table of sockets: the last that `/proc` gave, by inode, with its task and its time.
    table: (Option<Task>, u64, FxHashMap<u64, TcpStatus>),
}

impl Default for TroubleSearch {
    fn default() -> TroubleSearch {
        TroubleSearch { first_overflows: listen_overflows(), table: Default::default() }
    }
}

/// Finds the count in `netstat`, which has a line of names and then one of values for each protocol.
fn overflows_in(netstat: &str) -> Option<u64> {
    let mut lines = netstat.lines().filter(|line| line.starts_with("TcpExt:")).map(str::split_whitespace);
    let (_, count) = lines.next()?.zip(lines.next()?).find(|&(name, _)| name == "ListenOverflows")?;
    count.parse().ok()
}

fn listen_overflows() -> Option<u64> {
    overflows_in(&std::fs::read_to_string("/proc/self/net/netstat").ok()?)
}

/// The inode and the status in a line of `/proc/net/tcp`. The `procfs` crate leaves out the timer.
fn status_in(line: &str) -> Option<(u64, TcpStatus)> {
    let [_, _, _, state, _, timer, retransmits, _, _, inode, ..] =
        line.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let status = TcpStatus {
        is_connecting: state == "02",
        has_retransmitted: timer.starts_with("01:") && retransmits != "00000000",
        is_probing_window: timer.starts_with("04:"),
        is_queue_full: false,
    };
    Some((inode.parse().ok()?, status))
}

impl TroubleSearch {
    fn status(&mut self, tables: &SocketTables, connection: Connection) -> Option<TcpStatus> {
        if tables.has_tcp_by_netlink() {
            return tables.tcp_status(connection.local, connection.remote);
        }
        let (task, read_at, table) = &mut self.table;
        if *task != Some(tables.task) || machine::now() > *read_at + TABLE_NANOS {
            let lines =
                ["net/tcp", "net/tcp6"].map(|name| text(&files::read(tables.task, name).unwrap_or_default()));
            *table = lines.concat().lines().filter_map(status_in).collect();
            *task = Some(tables.task);
            *read_at = machine::now();
        }
        table.get(&connection.inode).copied()
    }

    /// `peer` is the inode of the socket at the other end, or of the one that listens there, if that is on this machine.
    pub fn trouble(&mut self, task: Task, connection: Connection, peer: Option<u64>) -> Option<TcpTrouble> {
        let tables = SocketTables::of(task);
        let own = self.status(&tables, connection)?;
        if own.is_probing_window {
            return Some(TcpTrouble::ZeroWindow);
        }
        let Some(peer) = peer.filter(|_| connection.is_on_this_machine()) else {
            return own.has_retransmitted.then_some(TcpTrouble::Retransmit);
        };
        if !own.is_connecting && !own.has_retransmitted {
            let other_end = Connection { inode: peer, local: connection.remote, remote: connection.local };
            return self.status(&tables, other_end)?.has_retransmitted.then_some(TcpTrouble::Retransmit);
        }
        // On one machine a handshake takes microseconds, so a SYN that has no answer yet was dropped. The queue drains
        // long before that SYN is sent again, and then only the count of overflows tells.
        let has_overflowed = || tables.is_of_own_namespace() && listen_overflows() > self.first_overflows;
        let is_full =
            tables.listener_status(connection.remote).is_some_and(|listener| listener.is_queue_full);
        let was_turned_away = is_full || own.is_connecting && has_overflowed();
        Some(if was_turned_away { TcpTrouble::FullListenQueue } else { TcpTrouble::Retransmit })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_files_of_proc_give_timers_and_overflows() {
        let flags = |state: &str, timer: &str, retransmits: &str| {
            let line = format!(
                "1: 0100007F:A2C4 0100007F:1F92 {state} 00000001:00000000 {timer}:00000064 {retransmits} 0 0 77 2"
            );
            let (inode, status) = status_in(&line).unwrap();
            (inode, status.is_connecting, status.has_retransmitted, status.is_probing_window)
        };
        assert_eq!(flags("02", "01", "00000000"), (77, true, false, false));
        assert_eq!(flags("01", "01", "00000002"), (77, false, true, false));
        assert_eq!(flags("01", "04", "00000000"), (77, false, false, true));
        assert!(
            status_in("sl local_address rem_address st tx_queue rx_queue tr tm->when retrnsmt uid").is_none()
        );
        assert_eq!(overflows_in("TcpExt: TW ListenOverflows\nTcpExt: 3 5\nIpExt: A\nIpExt: 1\n"), Some(5));
    }
}

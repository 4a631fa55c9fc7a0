//! Reads the kernel's tables of sockets: through netlink, or where that cannot serve, from `/proc`, which takes many
//! times as long and has no peers of Unix sockets.

use std::fs::File;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;

use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkHeader, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::constants::{
    AF_INET, AF_INET6, IPPROTO_TCP, IPPROTO_UDP, TCP_LISTEN, TCP_SYN_SENT,
};
use netlink_packet_sock_diag::unix::nlas::UnixDiagName;
use netlink_packet_sock_diag::{SockDiagMessage, inet, unix};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_SOCK_DIAG;
use procfs::process::Process;
use runlane_trace::base::bytes::text;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::files;
use crate::linux::records::Task;

/// The kernel sends a table in parts of at most this size.
const PART_BYTES: usize = 32 << 10;
const ANY_COOKIE: [u8; 8] = [0xFF; 8];
const NO_FLAGS: u16 = 0;

pub struct InetSocket {
    /// 0 for a connection that has not been accepted yet.
    pub inode: u64,
    pub local: SocketAddr,
    /// The remote port is 0 if the socket is not connected.
    pub remote: SocketAddr,
    pub is_udp: bool,
}

/// How one TCP socket is doing.
#[derive(Clone, Copy)]
pub struct TcpStatus {
    pub is_connecting: bool,
    /// The socket's oldest unanswered packet has timed out.
    pub has_retransmitted: bool,
    /// The socket has data to send, for which the peer has no room.
    pub is_probing_window: bool,
    /// The socket listens, and has more connections to accept than its backlog allows.
    pub is_queue_full: bool,
}

pub struct UnixSocket {
    pub path: Option<String>,
    pub peer: Option<u64>,
}

#[derive(Clone, Copy)]
enum Table {
    Tcp,
    Udp,
    Unix,
}

/// The sockets that one task can see.
pub struct SocketTables {
    pub task: Task,
    /// `None` if netlink is forbidden, or cannot reach the task's network namespace.
    netlink: Option<Socket>,
}

/// An IPv6 socket that speaks IPv4 has that address in another form.
fn address(ip: IpAddr, port: u16) -> SocketAddr {
    SocketAddr::new(ip.to_canonical(), port)
}

fn is_in_own_namespace(task: Task) -> bool {
    let namespace = |path: &str| std::fs::metadata(path).map(|namespace| namespace.ino()).ok();
    namespace(&files::path_of(task, "ns/net")) == namespace("/proc/self/ns/net")
}

/// Netlink shows the sockets of the network namespace in which it was opened. Only root may enter another.
fn netlink_of(task: Task) -> Option<Socket> {
    let open = || {
        let socket = Socket::new(NETLINK_SOCK_DIAG).ok()?;
        // The kernel answers within the call that asks, so waiting could only hang.
        socket.set_non_blocking(true).ok()?;
        Some(socket)
    };
    if is_in_own_namespace(task) {
        return open();
    }
    if !rustix::process::geteuid().is_root() {
        return None;
    }
    let other = File::open(files::path_of(task, "ns/net")).ok()?;
    let open_there = || {
        move_into_link_name_space(other.as_fd(), Some(LinkNameSpaceType::Network)).ok()?;
        open()
    };
    // The thread ends there, so that no thread of ours keeps a container's namespace alive.
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, open_there).ok()?.join().ok()?
    })
}

/// The kernel's answers to a request. `None` if it lacks that table or that socket.
fn ask(socket: &Socket, request: SockDiagMessage, flags: u16) -> Option<Vec<SockDiagMessage>> {
    let mut header = NetlinkHeader::default();
    header.flags = NLM_F_REQUEST | flags;
    let mut packet = NetlinkMessage::new(header, request.into());
    packet.finalize();
    let mut bytes = vec![0; packet.buffer_len()];
    packet.serialize(&mut bytes);
    socket.send(&bytes, 0).ok()?;
    let mut answers = Vec::new();
    let mut part = Vec::with_capacity(PART_BYTES);
    loop {
        part.clear();
        socket.recv(&mut part, 0).ok()?;
        let mut rest = &part[..];
        while !rest.is_empty() {
            let message = NetlinkMessage::<SockDiagMessage>::deserialize(rest).ok()?;
            rest =
                rest.get((message.header.length as usize).next_multiple_of(4).max(1)..).unwrap_or_default();
            match message.payload {
                NetlinkPayload::InnerMessage(answer) => answers.push(answer),
                NetlinkPayload::Done(done) if done.code == 0 => return Some(answers),
                _ => return None,
            }
        }
        if flags != NLM_F_DUMP {
            return Some(answers);
        }
    }
}

fn inet_by_netlink(netlink: &Socket, family: u8, protocol: u8) -> Option<Vec<InetSocket>> {
    let request = inet::InetRequest {
        family,
        protocol,
        extensions: inet::ExtensionFlags::empty(),
        // A busy machine has very many closed connections, and nobody waits on those.
        states: inet::StateFlags::all() - inet::StateFlags::TIME_WAIT,
        socket_id: if family == AF_INET { inet::SocketId::new_v4() } else { inet::SocketId::new_v6() },
    };
    let socket = |answer: SockDiagMessage| {
        let SockDiagMessage::InetResponse(response) = answer else { return None };
        let ends = &response.header.socket_id;
        Some(InetSocket {
            inode: response.header.inode.into(),
            local: address(ends.source_address, ends.source_port),
            remote: address(ends.destination_address, ends.destination_port),
            is_udp: protocol == IPPROTO_UDP,
        })
    };
    Some(
        ask(netlink, SockDiagMessage::InetRequest(request), NLM_F_DUMP)?
            .into_iter()
            .filter_map(socket)
            .collect(),
    )
}

fn unix_request(state_flags: unix::StateFlags, inode: u32) -> SockDiagMessage {
    let show_flags = unix::ShowFlags::NAME | unix::ShowFlags::PEER;
    SockDiagMessage::UnixRequest(unix::UnixRequest { state_flags, inode, show_flags, cookie: ANY_COOKIE })
}

impl SocketTables {
    pub fn of(task: Task) -> SocketTables {
        SocketTables { task, netlink: netlink_of(task) }
    }

    fn by_netlink(&self, protocol: u8) -> Option<Vec<InetSocket>> {
        let netlink = self.netlink_for(if protocol == IPPROTO_TCP { Table::Tcp } else { Table::Udp })?;
        let mut all = inet_by_netlink(netlink, AF_INET, protocol)?;
        all.extend(inet_by_netlink(netlink, AF_INET6, protocol).unwrap_or_default());
        Some(all)
    }

    /// Whether the task is in the recorder's own network namespace.
    pub fn is_of_own_namespace(&self) -> bool {
        is_in_own_namespace(self.task)
    }

    pub fn has_tcp_by_netlink(&self) -> bool {
        self.netlink_for(Table::Tcp).is_some()
    }

    /// A kernel may lack the module for a table. Each request for it would then start `modprobe` anew, so that is found
    /// out once.
    fn netlink_for(&self, table: Table) -> Option<&Socket> {
        static HAS_MODULE: [OnceLock<bool>; 3] = [const { OnceLock::new() }; 3];
        let netlink = self.netlink.as_ref()?;
        let has_module = HAS_MODULE[table as usize].get_or_init(|| match table {
            Table::Tcp => inet_by_netlink(netlink, AF_INET, IPPROTO_TCP).is_some(),
            Table::Udp => inet_by_netlink(netlink, AF_INET, IPPROTO_UDP).is_some(),
            Table::Unix => ask(netlink, unix_request(unix::StateFlags::empty(), 0), NLM_F_DUMP).is_some(),
        });
        has_module.then_some(netlink)
    }

    /// Looks up one socket, which costs the same however many there are.
    pub fn tcp_status(&self, local: SocketAddr, remote: SocketAddr) -> Option<TcpStatus> {
        let request = inet::InetRequest {
            family: if local.is_ipv4() { AF_INET } else { AF_INET6 },
            protocol: IPPROTO_TCP,
            extensions: inet::ExtensionFlags::empty(),
            states: inet::StateFlags::all(),
            socket_id: inet::SocketId {
                source_port: local.port(),
                destination_port: remote.port(),
                source_address: local.ip(),
                destination_address: remote.ip(),
                interface_id: 0,
                cookie: ANY_COOKIE,
            },
        };
        let answer =
            ask(self.netlink_for(Table::Tcp)?, SockDiagMessage::InetRequest(request), NO_FLAGS)?.pop()?;
        let SockDiagMessage::InetResponse(response) = answer else { return None };
        let header = response.header;
        Some(TcpStatus {
            is_connecting: header.state == TCP_SYN_SENT,
            has_retransmitted: matches!(header.timer, Some(inet::Timer::Retransmit(_, 1..))),
            is_probing_window: matches!(header.timer, Some(inet::Timer::Probe(_))),
            is_queue_full: header.state == TCP_LISTEN && header.recv_queue > header.send_queue,
        })
    }

    /// The status of the socket that accepts connections to `address`.
    pub fn listener_status(&self, address: SocketAddr) -> Option<TcpStatus> {
        let anybody =
            if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        self.tcp_status(address, SocketAddr::new(anybody, 0))
    }

    pub fn tcp(&self) -> Vec<InetSocket> {
        self.by_netlink(IPPROTO_TCP).unwrap_or_else(|| {
            let Ok(process) = Process::new(self.task.pid as i32) else { return Vec::new() };
            let entries = [process.tcp(), process.tcp6()].into_iter().flatten().flatten();
            entries.map(|entry| listed(entry.inode, entry.local_address, entry.remote_address)).collect()
        })
    }

    pub fn udp(&self) -> Vec<InetSocket> {
        self.by_netlink(IPPROTO_UDP).unwrap_or_else(|| {
            let Ok(process) = Process::new(self.task.pid as i32) else { return Vec::new() };
            let entries = [process.udp(), process.udp6()].into_iter().flatten().flatten();
            let sockets = entries.map(|entry| listed(entry.inode, entry.local_address, entry.remote_address));
            sockets.map(|socket| InetSocket { is_udp: true, ..socket }).collect()
        })
    }

    /// `None` if the socket is of another kind, or netlink cannot tell.
    pub fn unix(&self, inode: u64) -> Option<UnixSocket> {
        let request = unix_request(unix::StateFlags::all(), u32::try_from(inode).ok()?);
        let SockDiagMessage::UnixResponse(response) =
            ask(self.netlink_for(Table::Unix)?, request, NO_FLAGS)?.pop()?
        else {
            return None;
        };
        let path = response.name().map(|name| match name {
            UnixDiagName::Pathname(path) => path.to_string_lossy().into_owned(),
            UnixDiagName::Abstract(name) => {
                format!("@{}", text(name).trim_end_matches('\0').replace('\0', "@"))
            }
        });
        Some(UnixSocket { path, peer: response.peer().filter(|&peer| peer != 0).map(u64::from) })
    }
}

fn listed(inode: u64, local: SocketAddr, remote: SocketAddr) -> InetSocket {
    InetSocket {
        inode,
        local: address(local.ip(), local.port()),
        remote: address(remote.ip(), remote.port()),
        is_udp: false,
    }
}

//! Reads the kernel's tables of sockets: through netlink, or where that cannot serve, from `/proc`, which takes many
//! times as long and has no peers of Unix sockets.

use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::MetadataExt;

use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkHeader, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::constants::{AF_INET, AF_INET6, IPPROTO_TCP, IPPROTO_UDP};
use netlink_packet_sock_diag::unix::nlas::UnixDiagName;
use netlink_packet_sock_diag::{SockDiagMessage, inet, unix};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_SOCK_DIAG;
use procfs::process::Process;
use runlane_trace::base::bytes::text;

use super::files;
use crate::linux::records::Task;

/// The kernel sends a table in parts of at most this size.
const PART_BYTES: usize = 32 << 10;
const ANY_COOKIE: [u8; 8] = [0xFF; 8];

pub struct InetSocket {
    /// 0 for a connection that has not been accepted yet.
    pub inode: u64,
    pub local: SocketAddr,
    /// The remote port is 0 if the socket is not connected.
    pub remote: SocketAddr,
    pub is_udp: bool,
}

pub struct UnixSocket {
    pub path: Option<String>,
    pub peer: Option<u64>,
}

/// The sockets that one task can see.
pub struct SocketTables {
    task: Task,
    /// Netlink shows only the sockets of our own network namespace.
    shares_our_network: bool,
}

/// An IPv6 socket that speaks IPv4 has that address in another form.
fn address(ip: IpAddr, port: u16) -> SocketAddr {
    SocketAddr::new(ip.to_canonical(), port)
}

/// The kernel's answers to a request. `None` if netlink is forbidden, or lacks that table or that socket.
fn ask(request: SockDiagMessage, flags: u16) -> Option<Vec<SockDiagMessage>> {
    let socket = Socket::new(NETLINK_SOCK_DIAG).ok()?;
    // The kernel answers within the call that asks, so waiting could only hang.
    socket.set_non_blocking(true).ok()?;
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

fn inet_by_netlink(family: u8, protocol: u8) -> Option<Vec<InetSocket>> {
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
    Some(ask(SockDiagMessage::InetRequest(request), NLM_F_DUMP)?.into_iter().filter_map(socket).collect())
}

impl SocketTables {
    pub fn of(task: Task) -> SocketTables {
        let namespace = |path: &str| std::fs::metadata(path).map(|namespace| namespace.ino()).ok();
        SocketTables {
            task,
            shares_our_network: namespace(&files::path_of(task, "ns/net")) == namespace("/proc/self/ns/net"),
        }
    }

    fn by_netlink(&self, protocol: u8) -> Option<Vec<InetSocket>> {
        if !self.shares_our_network {
            return None;
        }
        let mut all = inet_by_netlink(AF_INET, protocol)?;
        all.extend(inet_by_netlink(AF_INET6, protocol).unwrap_or_default());
        Some(all)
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
        let request = unix::UnixRequest {
            state_flags: unix::StateFlags::all(),
            inode: u32::try_from(inode).ok().filter(|_| self.shares_our_network)?,
            show_flags: unix::ShowFlags::NAME | unix::ShowFlags::PEER,
            cookie: ANY_COOKIE,
        };
        let no_flags = 0;
        let SockDiagMessage::UnixResponse(response) =
            ask(SockDiagMessage::UnixRequest(request), no_flags)?.pop()?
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

//! Ports on the loopback addresses that no other worker has, in this process or another.

use rustix::io::Errno;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicU32, Ordering};

/// Below those that the system gives to outgoing connections.
const PORTS: std::ops::Range<u32> = 20_000..32_000;

pub const LOOPBACKS: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

pub struct Port {
    pub number: u16,
    /// The same number in UDP serves as a lock, and leaves the TCP port to the server.
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Option<Port> {
        static TRIED: AtomicU32 = AtomicU32::new(0);
        PORTS.clone().find_map(|_| {
            let place = std::process::id()
                .wrapping_mul(101)
                .wrapping_add(TRIED.fetch_add(1, Ordering::Relaxed));
            let number = (PORTS.start + place % PORTS.len() as u32) as u16;
            let lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            let [v4, v6] = LOOPBACKS.map(|host| try_to_bind(SocketAddr::new(host, number)));
            // The machine may have no IPv6 at all.
            (v4.is_ok() && v6 != Err(Errno::ADDRINUSE)).then_some(Port { number, _lock: lock })
        })
    }
}

/// A child that another worker is starting may briefly inherit the socket. So it never listens,
/// and once bound it lets others bind too.
fn try_to_bind(address: SocketAddr) -> Result<(), Errno> {
    use rustix::net::{AddressFamily, SocketType, bind, socket};
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = socket(family, SocketType::STREAM, None)?;
    rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC)?;
    bind(&socket, &address)?;
    rustix::net::sockopt::set_socket_reuseaddr(&socket, true)
}

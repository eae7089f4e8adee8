//! Ports on 127.0.0.1 that no other worker has, in this process or another.

use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::sync::atomic::{AtomicU32, Ordering};

/// Below those that the system gives to outgoing connections.
const PORTS: std::ops::Range<u32> = 20_000..32_000;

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
            is_free(number).then_some(Port { number, _lock: lock })
        })
    }
}

/// A child that another worker is starting may briefly inherit the socket. So it never listens,
/// and once bound it lets others bind too.
fn is_free(port: u16) -> bool {
    use rustix::net::{AddressFamily, SocketType, bind, socket};
    let Ok(socket) = socket(AddressFamily::INET, SocketType::STREAM, None) else { return false };
    rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC).is_ok()
        && bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, port)).is_ok()
        && rustix::net::sockopt::set_socket_reuseaddr(&socket, true).is_ok()
}

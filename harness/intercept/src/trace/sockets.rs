//! What becomes of the system calls that name a socket's address.

use super::registers::Arguments;
use super::rewrite::{Replacement, Rewrite};
use super::thread::Thread;
use crate::overlay::{Intent, Lookup};
use crate::{Overlay, Sockets};
use std::ffi::OsStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub const CALLS: [i64; 5] =
    [libc::SYS_bind, libc::SYS_connect, libc::SYS_sendto, libc::SYS_sendmsg, libc::SYS_sendmmsg];

/// The kernel's limit for one `sendmmsg`.
const MAX_MESSAGES: u64 = 1024;

#[derive(Clone, Copy)]
pub struct SocketCall<'a> {
    pub sockets: &'a Sockets,
    pub overlay: Option<&'a Overlay>,
    pub thread: Thread,
    pub arguments: &'a Arguments,
}

impl SocketCall<'_> {
    /// With `is_retry`, a `bind` has just failed as invalid.
    pub fn rewrite(self, number: i64, is_retry: bool) -> Rewrite {
        let arguments = self.arguments;
        match number {
            libc::SYS_bind => self.bind(is_retry),
            libc::SYS_connect => self.reach(1),
            libc::SYS_sendto => self.reach(4),
            libc::SYS_sendmsg => self.send(1),
            libc::SYS_sendmmsg => self.send(arguments[2].min(MAX_MESSAGES)),
            _ => Rewrite::Unchanged,
        }
    }

    /// What must come before a `bind` to the port that it was told, which an earlier execution may
    /// have left in TIME_WAIT.
    pub fn reuse_of_given_port(self) -> Option<Rewrite> {
        let [socket, address, length, ..] = *self.arguments;
        let port = internet_address(&self.address(address, length))?.port();
        // The option is true for any int but 0, and an address begins with its family.
        let arguments = [socket, libc::SOL_SOCKET as u64, libc::SO_REUSEADDR as u64, address, 4, 0];
        let is_given = self.sockets.given == Some(port) && self.is_tcp();
        is_given.then_some(Rewrite::Precede { number: libc::SYS_setsockopt, arguments })
    }

    fn address(self, pointer: u64, length: u64) -> Vec<u8> {
        let mut bytes = vec![0; (length as u32 as usize).min(size_of::<libc::sockaddr_storage>())];
        self.thread.read(pointer, &mut bytes).map_or(Vec::new(), |()| bytes)
    }

    fn is_tcp(self) -> bool {
        let path = format!("/proc/{}/fd/{}", self.thread.0, self.arguments[0] as i32);
        let mut name = [0; 32];
        // Where the protocol cannot be told, the likelier one is assumed.
        match rustix::fs::getxattr(path, "system.sockprotoname", &mut name) {
            Ok(_) => name.starts_with(b"TCP") || name.starts_with(b"MPTCP"),
            Err(_) => true,
        }
    }

    fn bind(self, is_retry: bool) -> Rewrite {
        let bytes = self.address(self.arguments[1], self.arguments[2]);
        let Some(asked) = internet_address(&bytes) else {
            return self.redirect_file(&bytes, 1, Intent::Create);
        };
        // A client may bind before it connects.
        if asked.port() == 0 && self.sockets.is_open() {
            return Rewrite::Unchanged;
        }
        let port = if self.is_tcp() { self.sockets.port_for(asked.port()) } else { Some(0) };
        let Some(port) = port else { return Rewrite::failure(libc::EADDRINUSE) };
        let host: IpAddr = match asked.ip() {
            IpAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            // A socket that is for IPv6 alone refuses the mapped address. The machine may have no other.
            IpAddr::V6(host) if host.is_loopback() || is_retry => Ipv6Addr::LOCALHOST.into(),
            IpAddr::V6(_) => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
        };
        replace(1, encode(SocketAddr::new(host, port)))
    }

    /// The address is in this place, and its length in the next.
    fn reach(self, place: usize) -> Rewrite {
        let bytes = self.address(self.arguments[place], self.arguments[place + 1]);
        let Some(asked) = internet_address(&bytes) else {
            return self.redirect_file(&bytes, place, Intent::Look);
        };
        match self.sockets.destination(asked, self.is_tcp()) {
            Ok(address) if address == asked => Rewrite::Unchanged,
            Ok(address) => replace(place, encode(address)),
            Err(errno) => Rewrite::failure(errno),
        }
    }

    /// Each message begins with the pointer to its address, and that address's length.
    fn send(self, messages: u64) -> Rewrite {
        for index in 0..messages {
            let header = self.arguments[1].wrapping_add(index * size_of::<libc::mmsghdr>() as u64);
            let field =
                |offset| self.thread.bytes(header.wrapping_add(offset)).map(u64::from_ne_bytes);
            let Some((pointer @ 1.., length)) = field(0).zip(field(8)) else { continue };
            if let Some(asked) = internet_address(&self.address(pointer, length))
                && let Err(errno) = self.sockets.destination(asked, false)
            {
                return Rewrite::failure(errno);
            }
        }
        Rewrite::Unchanged
    }

    /// A Unix socket with a path is a file like any other.
    fn redirect_file(self, bytes: &[u8], place: usize, intent: Intent) -> Rewrite {
        let family = (libc::AF_UNIX as u16).to_ne_bytes();
        let name =
            bytes.strip_prefix(&family).and_then(|rest| rest.split(|byte| *byte == 0).next());
        let (Some(overlay), Some(name @ [_, ..])) = (self.overlay, name) else {
            return Rewrite::Unchanged;
        };
        let Some(base) = self.thread.file(libc::AT_FDCWD) else {
            return Rewrite::failure(libc::ENOENT);
        };
        let (path, follows) = (Path::new(OsStr::from_bytes(name)), intent == Intent::Look);
        match overlay.prepare(Lookup { path, base: &base, follows, task: self.thread.0 }, intent) {
            Ok(None) => Rewrite::Unchanged,
            Ok(Some(actual)) => replace(place, [&family, actual.as_os_str().as_bytes()].concat()),
            Err(error) if error.raw_os_error() == Some(libc::EEXIST) => {
                Rewrite::failure(libc::EADDRINUSE)
            }
            Err(error) => Rewrite::of_error(&error),
        }
    }
}

fn replace(place: usize, bytes: Vec<u8>) -> Rewrite {
    Rewrite::Replace(vec![Replacement { place, bytes, has_length: true }])
}

/// From a `sockaddr_in` or a `sockaddr_in6`.
fn internet_address(bytes: &[u8]) -> Option<SocketAddr> {
    let family = u16::from_ne_bytes(*bytes.first_chunk()?);
    let port = u16::from_be_bytes(*bytes.get(2..)?.first_chunk()?);
    let host = match i32::from(family) {
        libc::AF_INET => IpAddr::from(*bytes.get(4..)?.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*bytes.get(8..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(host, port))
}

fn encode(address: SocketAddr) -> Vec<u8> {
    let (family, rest) = match address.ip() {
        IpAddr::V4(host) => (libc::AF_INET, [&host.octets()[..], &[0; 8]].concat()),
        IpAddr::V6(host) => (libc::AF_INET6, [&[0; 4], &host.octets()[..], &[0; 4]].concat()),
    };
    [&(family as u16).to_ne_bytes()[..], &address.port().to_be_bytes(), &rest].concat()
}

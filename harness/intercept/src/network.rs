//! Where traced programs may listen and connect. Each port that one asks for becomes a free port on
//! loopback, so that the real program can run beside it.

use crate::ports::Port;
use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// What all the processes of one backend share.
#[derive(Default)]
pub struct Network {
    /// Whether other machines may be reached.
    pub is_open: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    listeners: Vec<Listener>,
    /// Every port that has been moved. The real program may be listening there.
    usual_ports: BTreeSet<u16>,
    refused: BTreeSet<SocketAddr>,
    processes: u64,
}

struct Listener {
    case: PathBuf,
    process: u64,
    /// 0 if it asked for any.
    usual: u16,
    port: Port,
    /// Its process is rewound, and so part of no case.
    is_dormant: bool,
}

/// The part of one process, with its descendants. Its ports are free once this is dropped.
pub struct Sockets {
    network: Arc<Network>,
    case: PathBuf,
    process: u64,
    /// The free port that it was told to use.
    pub(crate) given: Option<u16>,
}

/// A port on which a process may be listening.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MovedPort {
    pub usual: u16,
    pub actual: u16,
}

/// Whether a packet to this address stays on the machine. The kernel sends one for the unspecified
/// address to loopback.
pub fn is_local(address: IpAddr) -> bool {
    let address = address.to_canonical();
    address.is_loopback() || address.is_unspecified()
}

impl Network {
    pub fn new(is_open: bool) -> Arc<Self> {
        Arc::new(Network { is_open, ..Network::default() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For a new process in the case with this folder.
    pub fn sockets(self: &Arc<Self>, case: &Path, given: Option<u16>) -> Arc<Sockets> {
        let mut state = self.state();
        state.processes += 1;
        let process = state.processes;
        Arc::new(Sockets { network: self.clone(), case: case.into(), process, given })
    }

    /// Keeps connections away from this port even before a process has asked for it.
    pub fn divert(&self, usual_port: u16) {
        self.state().usual_ports.insert(usual_port);
    }

    /// The addresses on other machines that some process was kept from reaching.
    pub fn refused(&self) -> Vec<SocketAddr> {
        self.state().refused.iter().copied().collect()
    }
}

impl Sockets {
    /// In the order in which they were bound.
    pub fn moved_ports(&self) -> Vec<MovedPort> {
        let state = self.network.state();
        let own = state.listeners.iter().filter(|listener| listener.process == self.process);
        own.map(|it| MovedPort { usual: it.usual, actual: it.port.number }).collect()
    }

    /// Frees the ports that it has bound since it had so many.
    pub(crate) fn rewind(&self, kept: usize) {
        let mut own = 0;
        self.network.state().listeners.retain_mut(|listener| {
            if listener.process != self.process {
                return true;
            }
            listener.is_dormant = true;
            own += 1;
            own <= kept
        });
    }

    pub(crate) fn resume(&self) {
        for listener in &mut self.network.state().listeners {
            listener.is_dormant &= listener.process != self.process;
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.network.is_open
    }

    /// The port that a TCP socket is to be bound to, unless none is free.
    pub(crate) fn port_for(&self, usual: u16) -> Option<u16> {
        let is_known =
            |moved: &MovedPort| usual != 0 && [moved.usual, moved.actual].contains(&usual);
        if let Some(moved) = self.moved_ports().into_iter().find(is_known) {
            return Some(moved.actual);
        } else if self.given == Some(usual) {
            return self.given;
        }
        let port = Port::reserve()?;
        let (actual, mut state) = (port.number, self.network.state());
        state.listeners.push(Listener {
            case: self.case.clone(),
            process: self.process,
            usual,
            port,
            is_dormant: false,
        });
        state.usual_ports.insert(usual);
        Some(actual)
    }

    /// Where a connection to this address is to go, or the errno with which it fails.
    pub(crate) fn destination(
        &self,
        mut address: SocketAddr,
        is_tcp: bool,
    ) -> Result<SocketAddr, i32> {
        /// Enough to name, however many a program tries.
        const MAX_REFUSED: usize = 100;
        let mut state = self.network.state();
        if !is_local(address.ip()) && !self.network.is_open {
            if state.refused.len() < MAX_REFUSED {
                state.refused.insert(address);
            }
            return Err(libc::ENETUNREACH);
        }
        if !is_local(address.ip()) || !is_tcp || !state.usual_ports.contains(&address.port()) {
            return Ok(address);
        }
        let running = state.listeners.iter().filter(|listener| !listener.is_dormant);
        let in_case = running.filter(|it| it.case == self.case && it.usual == address.port());
        let nearest = in_case.min_by_key(|listener| listener.process != self.process);
        address.set_port(nearest.ok_or(libc::ECONNREFUSED)?.port.number);
        Ok(address)
    }
}

impl Drop for Sockets {
    fn drop(&mut self) {
        self.network.state().listeners.retain(|listener| listener.process != self.process);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(text: &str) -> SocketAddr {
        text.parse().unwrap()
    }

    #[test]
    fn only_loopback_is_local() {
        for local in ["127.0.0.1", "127.8.9.10", "0.0.0.0", "::1", "::", "::ffff:127.0.0.1"] {
            assert!(is_local(local.parse().unwrap()), "{local}");
        }
        for remote in ["192.0.2.1", "10.0.0.1", "224.0.0.251", "::ffff:192.0.2.1", "fe80::1", "::2"]
        {
            assert!(!is_local(remote.parse().unwrap()), "{remote}");
        }
    }

    #[test]
    fn another_machine_is_refused_and_named_unless_the_network_is_open() {
        let (mail, closed, open) =
            (address("192.0.2.1:25"), Network::new(false), Network::new(true));
        let reach =
            |network: &Arc<Network>| network.sockets("a".as_ref(), None).destination(mail, true);
        assert_eq!((reach(&closed), closed.refused()), (Err(libc::ENETUNREACH), vec![mail]));
        assert_eq!((reach(&open), open.refused()), (Ok(mail), vec![]));
    }

    #[test]
    fn a_usual_port_leads_to_the_copy_in_the_same_case_and_never_to_the_real_program() {
        let network = Network::new(false);
        let [server, peer, stranger] =
            ["a", "a", "b"].map(|case| network.sockets(case.as_ref(), None));
        let (usual, actual) = (address("127.0.0.1:8000"), server.port_for(8000).unwrap());
        assert_eq!(server.port_for(8000), Some(actual));
        assert_eq!(peer.destination(usual, true).map(|it| it.port()), Ok(actual));
        assert_eq!(stranger.destination(usual, true), Err(libc::ECONNREFUSED));
        drop(server);
        assert_eq!(peer.destination(usual, true), Err(libc::ECONNREFUSED));
    }
}

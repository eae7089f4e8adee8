//! Passes requests on to the server one at a time, and notes what each wrote.

use super::exchange::{Exchange, route};
use super::wire::{self, Request};
use crate::init::start::snapshot;
use crate::{Error, Result};
use staleproof_core::driver::{local_path, send_once};
use staleproof_core::error::Doing;
use staleproof_core::other_files::OtherFiles;
use staleproof_core::preflight::Census;
use staleproof_core::process::Address;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use ureq::http::header::{
    ACCEPT_ENCODING, CONNECTION, CONTENT_TYPE, IF_MODIFIED_SINCE, IF_NONE_MATCH, LOCATION, UPGRADE,
};
use ureq::http::{HeaderMap, StatusCode};

/// A request that takes longer, such as a long poll, no longer holds up the next.
const TURN_LIMIT: Duration = Duration::from_secs(3);
/// A server may reply first and commit afterwards.
const AFTER_REPLY: Duration = Duration::from_millis(25);
const MAX_KEPT_REPLY_BYTES: usize = 1 << 20;
const MAX_EXCHANGES: usize = 20_000;
/// Each holds a copy of what the request before it changed.
const MAX_STATE_BYTES: usize = 1 << 30;

pub struct Recorded {
    pub exchanges: Vec<Exchange>,
    pub last_state: Arc<OtherFiles>,
    /// As the proxy's clients name it.
    pub host: String,
}

pub struct Proxy(Arc<Shared>);

struct Shared {
    own: SocketAddr,
    server: Address,
    census: Arc<Census>,
    folder: PathBuf,
    notes: Mutex<Notes>,
    turn_ended: Condvar,
}

#[derive(Default)]
struct Notes {
    exchanges: Vec<Exchange>,
    state: Arc<OtherFiles>,
    kept_state_bytes: usize,
    routes_with_state: BTreeSet<String>,
    /// How often each database had been written when the last request ended.
    writes: BTreeMap<PathBuf, u64>,
    turns: u64,
    /// The turn that is going on.
    current: Option<u64>,
    is_over: bool,
    failure: Option<Error>,
}

impl Proxy {
    /// `folder` holds the server's private files.
    pub fn start(
        listener: TcpListener,
        server: Address,
        census: Arc<Census>,
        folder: &Path,
    ) -> Result<Self> {
        let shared = Arc::new(Shared {
            own: listener.local_addr().doing("listen on", "loopback")?,
            server,
            census,
            folder: folder.into(),
            notes: Mutex::default(),
            turn_ended: Condvar::new(),
        });
        shared.note_writes(&mut shared.notes());
        let accepting = shared.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !accepting.notes().is_over) {
                let shared = accepting.clone();
                // A client that has gone needs no reply.
                std::thread::spawn(move || drop(shared.serve(&client)));
            }
        });
        Ok(Proxy(shared))
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.0.own)
    }

    pub fn finish(self) -> Result<Recorded> {
        self.0.begin_turn();
        let mut notes = self.0.notes();
        self.0.note_writes(&mut notes);
        if let Some(failure) = notes.failure.take() {
            return Err(failure);
        }
        let (exchanges, last_state) = (std::mem::take(&mut notes.exchanges), notes.state.clone());
        Ok(Recorded { exchanges, last_state, host: self.0.own.to_string() })
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.0.notes().is_over = true;
        // This wakes the thread that accepts.
        let _ = TcpStream::connect(self.0.own);
    }
}

impl Shared {
    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn begin_turn(&self) -> u64 {
        let mut notes = self.notes();
        while let Some(awaited) = notes.current {
            let goes_on = |notes: &mut Notes| notes.current == Some(awaited);
            let waited = self.turn_ended.wait_timeout_while(notes, TURN_LIMIT, goes_on);
            notes = waited.unwrap_or_else(PoisonError::into_inner).0;
            notes.current.take_if(|current| *current == awaited);
        }
        notes.turns += 1;
        notes.current = Some(notes.turns);
        notes.turns
    }

    fn end_turn(&self, turn: u64) {
        self.notes().current.take_if(|current| *current == turn);
        self.turn_ended.notify_all();
    }

    /// Returns the databases that have been written since this was last called.
    fn note_writes(&self, notes: &mut Notes) -> BTreeSet<PathBuf> {
        let mut written = BTreeSet::new();
        let known = notes.writes.len();
        for database in self.census.databases() {
            let earlier = notes.writes.insert(database.usual_path.clone(), database.writes);
            if earlier.unwrap_or(0) != database.writes {
                written.insert(database.usual_path);
            }
        }
        if !written.is_empty() || notes.writes.len() > known {
            match snapshot(&self.folder, &notes.state) {
                Ok(state) => notes.state = Arc::new(state),
                Err(error) => notes.failure = Some(error),
            }
        }
        written
    }

    fn serve(&self, client: &TcpStream) -> io::Result<()> {
        let mut input = BufReader::new(client);
        let head = wire::read_head(&mut input)?;
        let mut request = wire::parse_head(&head)?;
        if request.headers().get(UPGRADE).is_some_and(|protocol| protocol != "h2c") {
            return self.splice(&head, input, client);
        }
        wire::read_body(&mut request, &mut input, client)?;
        // Each reply is to be whole and plain.
        for name in [CONNECTION, UPGRADE, ACCEPT_ENCODING, IF_NONE_MATCH, IF_MODIFIED_SINCE] {
            request.headers_mut().remove(name);
        }
        let turn = self.begin_turn();
        // What the server did by itself is not this request's work.
        self.note_writes(&mut self.notes());
        let state = self.notes().state.clone();
        let relayed = self.relay(&request, client, turn);
        let _ = client.shutdown(Shutdown::Write);
        if let Ok((status, headers, body)) = relayed {
            self.note(Exchange::new(&request, status, headers, &body), state);
        }
        self.end_turn(turn);
        Ok(())
    }

    fn note(&self, mut exchange: Exchange, state: Arc<OtherFiles>) {
        if !exchange.is_safe() {
            std::thread::sleep(AFTER_REPLY);
        }
        let mut notes = self.notes();
        exchange.written = self.note_writes(&mut notes);
        if !exchange.written.is_empty()
            && exchange.status < 400
            && notes.kept_state_bytes < MAX_STATE_BYTES
            && notes.routes_with_state.insert(route(&exchange))
        {
            notes.kept_state_bytes += state.size();
            exchange.state_before = Some(state);
        }
        if notes.exchanges.len() < MAX_EXCHANGES {
            notes.exchanges.push(exchange);
        }
    }

    fn relay(
        &self,
        request: &Request,
        mut client: &TcpStream,
        turn: u64,
    ) -> io::Result<(StatusCode, HeaderMap, Vec<u8>)> {
        let mut sent = request.clone();
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        *sent.uri_mut() =
            format!("http://{}{path}", self.server.actual).parse().map_err(io::Error::other)?;
        let (mut head, body) = match send_once(sent) {
            Ok(reply) => reply.into_parts(),
            Err(error) => {
                wire::write_head(client, StatusCode::BAD_GATEWAY, &HeaderMap::new())?;
                writeln!(client, "the server gave no reply: {error}")?;
                return Ok((StatusCode::BAD_GATEWAY, HeaderMap::new(), Vec::new()));
            }
        };
        self.keep_redirect_here(&mut head.headers);
        wire::write_head(client, head.status, &head.headers)?;
        if head
            .headers
            .get(CONTENT_TYPE)
            .is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"))
        {
            self.end_turn(turn);
            io::copy(&mut body.into_reader(), &mut client)?;
            return Err(io::Error::other("a stream of events is not recorded"));
        }
        let (mut body, mut kept) = (body.into_reader(), Vec::new());
        body.by_ref().take(MAX_KEPT_REPLY_BYTES as u64).read_to_end(&mut kept)?;
        // A browser that follows a redirect may not wait for the rest.
        let _ = client.write_all(&kept).and_then(|()| io::copy(&mut body, &mut client));
        Ok((head.status, head.headers, kept))
    }

    /// The real program may be listening at the usual port.
    fn keep_redirect_here(&self, headers: &mut HeaderMap) {
        let ports = [self.server.usual_port, self.server.actual.port()];
        let path = headers.get(LOCATION).and_then(|it| local_path(it.to_str().ok()?, &ports));
        if let Some(path) = path.and_then(|path| path.parse().ok()) {
            headers.insert(LOCATION, path);
        }
    }

    /// For a WebSocket, whose messages are not recorded.
    fn splice(
        &self,
        head: &[u8],
        mut input: impl Read + Send,
        mut client: &TcpStream,
    ) -> io::Result<()> {
        let server = TcpStream::connect(self.server.actual)?;
        (&server).write_all(head)?;
        std::thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut input, &mut &server).and(server.shutdown(Shutdown::Both)));
            io::copy(&mut &server, &mut client).and(client.shutdown(Shutdown::Both))
        })
    }
}

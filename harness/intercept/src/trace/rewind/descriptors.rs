//! A process's open files. Each but the standard streams has a backup under a high number, so that
//! the program may close it.

use super::refusal;
use super::remote::{BUFFER_BYTES, Remote};
use super::threads::Status;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// The usual limit on open files is 1,024.
const FIRST_BACKUP: u64 = 900;
const MAX_DESCRIPTORS: usize = 100;
/// More messages or connections than these are not left over, but still coming.
const MAX_DISCARDED: usize = 1000;

enum Kind {
    /// The input, the output or the errors, by its usual number.
    Stream(usize),
    File {
        position: u64,
    },
    Pipe {
        contents: Vec<u8>,
    },
    EventCounter {
        count: u64,
    },
    Epoll(Vec<Interest>),
    Listener,
    SocketPair,
}

struct Interest {
    descriptor: u64,
    events: u32,
    data: u64,
}

struct Descriptor {
    number: u64,
    backup: u64,
    /// As `/proc` gives it.
    name: PathBuf,
    flags: u64,
    kind: Kind,
}

pub struct SavedDescriptors(Vec<Descriptor>);

fn open_files(id: i32) -> io::Result<BTreeMap<u64, PathBuf>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(format!("/proc/{id}/fd"))? {
        let entry = entry?;
        let number = entry.file_name().to_string_lossy().parse().map_err(io::Error::other)?;
        files.insert(number, fs::read_link(entry.path())?);
    }
    Ok(files)
}

fn about(remote: Remote, number: u64) -> io::Result<String> {
    let text = fs::read_to_string(format!("/proc/{}/fdinfo/{number}", remote.thread.0))?;
    if text.contains("\nlock:") {
        refusal("it holds a lock on a file of its own")
    } else {
        Ok(text)
    }
}

fn interests(about: &str) -> Vec<Interest> {
    let parse = |line: &str| {
        let words: Vec<_> = line.strip_prefix("tfd:")?.split_whitespace().collect();
        Some(Interest {
            descriptor: words.first()?.parse().ok()?,
            events: u32::from_str_radix(words.get(2)?, 16).ok()?,
            data: u64::from_str_radix(words.get(4)?, 16).ok()?,
        })
    };
    about.lines().filter_map(parse).collect()
}

/// Returns what the pipe held, and leaves in it `refill`, or else the same.
fn refill_pipe(remote: Remote, number: u64, refill: Option<&[u8]>) -> io::Result<Vec<u8>> {
    let path = format!("/proc/{}/fd/{number}", remote.thread.0);
    let mut pipe =
        File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let mut contents = vec![0; rustix::io::ioctl_fionread(&pipe)? as usize];
    pipe.read_exact(&mut contents)?;
    pipe.write_all(refill.unwrap_or(&contents))?;
    Ok(contents)
}

fn is_readable(remote: Remote, number: u64) -> io::Result<bool> {
    // A `pollfd`, and then a timeout of zero.
    let request =
        [&(number as i32).to_ne_bytes()[..], &libc::POLLIN.to_ne_bytes(), &[0; 18]].concat();
    let address = remote.put(&request)?;
    Ok(remote.call(libc::SYS_ppoll, &[address, 1, address + 8])? > 0)
}

fn socket_kind(remote: Remote, number: u64) -> io::Result<Kind> {
    let (level, option) = (libc::SOL_SOCKET as u64, libc::SO_ACCEPTCONN as u64);
    // The kernel writes the value's length, and then the value.
    let length = remote.put(&4u64.to_ne_bytes())?;
    remote.call(libc::SYS_getsockopt, &[number, level, option, length + 4, length])?;
    if remote.get::<8>()?[4..] != [0; 4] {
        return Ok(Kind::Listener);
    }
    let has_peer = remote.call(libc::SYS_getpeername, &[number, length + 4, length]).is_ok();
    // The address of a pair's other end is nothing but its family.
    let is_pair = has_peer && u32::from_ne_bytes(remote.get()?) == 2;
    if is_pair && !is_readable(remote, number)? {
        Ok(Kind::SocketPair)
    } else {
        refusal("it has a socket in use")
    }
}

fn kind(remote: Remote, number: u64, name: &Path, about: &str) -> io::Result<Kind> {
    let (text, status) = (name.to_string_lossy(), Status::parse(about));
    Ok(match &*text {
        "anon_inode:[eventfd]" => Kind::EventCounter { count: status.number("eventfd-count", 16) },
        "anon_inode:[eventpoll]" => Kind::Epoll(interests(about)),
        _ if text.starts_with("pipe:") => {
            Kind::Pipe { contents: refill_pipe(remote, number, None)? }
        }
        _ if text.starts_with("socket:") => socket_kind(remote, number)?,
        _ if name.is_absolute() && !text.ends_with(" (deleted)") => {
            Kind::File { position: status.number("pos", 10) }
        }
        _ => return refusal(format!("it has {text} open")),
    })
}

impl SavedDescriptors {
    pub fn save(remote: Remote, streams: &[PathBuf; 3]) -> io::Result<Self> {
        let files = open_files(remote.thread.0)?;
        if files.len() > MAX_DESCRIPTORS || files.keys().any(|number| *number >= FIRST_BACKUP) {
            return refusal("it has too many files open");
        }
        let mut saved = Vec::new();
        for ((number, name), backup) in files.into_iter().zip(FIRST_BACKUP..) {
            let about = about(remote, number)?;
            let kind = match streams.iter().position(|stream| *stream == name) {
                Some(stream) => Kind::Stream(stream),
                None => kind(remote, number, &name, &about)?,
            };
            let flags = Status::parse(&about).number("flags", 8);
            saved.push(Descriptor { number, backup, name, flags, kind });
        }
        Ok(SavedDescriptors(saved))
    }

    fn with_backups(&self) -> impl Iterator<Item = &Descriptor> {
        self.0.iter().filter(|descriptor| !matches!(descriptor.kind, Kind::Stream(_)))
    }

    /// With a backup of one end, the other would not see that end being closed.
    pub fn may_lead_to(&self, other: &SavedDescriptors) -> bool {
        self.0.iter().any(|ours| {
            other.0.iter().any(|theirs| match (&ours.kind, &theirs.kind) {
                (Kind::Pipe { .. }, Kind::Pipe { .. }) => ours.name == theirs.name,
                (Kind::SocketPair, Kind::SocketPair) => true,
                _ => false,
            })
        })
    }

    pub fn make_backups(&self, remote: Remote) -> io::Result<()> {
        for Descriptor { number, backup, .. } in self.with_backups() {
            remote.call(libc::SYS_dup3, &[*number, *backup, libc::O_CLOEXEC as u64])?;
        }
        Ok(())
    }

    /// All but the streams, which are closed. Closing the new files releases the program's locks.
    pub fn restore(&self, remote: Remote) -> io::Result<()> {
        let mut new_files = open_files(remote.thread.0)?;
        for descriptor in self.with_backups() {
            if new_files.remove(&descriptor.backup).as_ref() != Some(&descriptor.name) {
                return refusal("it closes files that it did not open");
            }
            new_files.remove(&descriptor.number);
            let on_exec = descriptor.flags & libc::O_CLOEXEC as u64;
            remote.call(libc::SYS_dup3, &[descriptor.backup, descriptor.number, on_exec])?;
        }
        for descriptor in self.with_backups() {
            descriptor.restore_contents(remote)?;
        }
        for number in new_files.keys() {
            remote.call(libc::SYS_close, &[*number])?;
        }
        if open_files(remote.thread.0)?.len() != 2 * self.with_backups().count() {
            return refusal("its files cannot be put back");
        }
        Ok(())
    }

    /// Gives a restored process these streams, which this thread has open.
    pub fn connect(&self, remote: Remote, streams: &[File; 3]) -> io::Result<()> {
        let tracer = rustix::thread::gettid().as_raw_pid();
        for Descriptor { number, flags, kind, .. } in &self.0 {
            let Kind::Stream(stream) = kind else { continue };
            let path = format!("/proc/{tracer}/fd/{}\0", streams[*stream].as_raw_fd());
            let arguments = [libc::AT_FDCWD as u64, remote.put(path.as_bytes())?, *flags];
            let opened = remote.call(libc::SYS_openat, &arguments)?;
            if opened != *number {
                remote.call(libc::SYS_dup3, &[opened, *number, flags & libc::O_CLOEXEC as u64])?;
                remote.call(libc::SYS_close, &[opened])?;
            }
        }
        for Descriptor { number, kind, .. } in &self.0 {
            let Kind::Epoll(interests) = kind else { continue };
            for Interest { descriptor, events, data } in interests {
                let event =
                    remote.put(&[&events.to_ne_bytes()[..], &data.to_ne_bytes()].concat())?;
                let add = libc::EPOLL_CTL_ADD as u64;
                remote.call(libc::SYS_epoll_ctl, &[*number, add, *descriptor, event])?;
            }
        }
        Ok(())
    }
}

impl Descriptor {
    /// An epoll is left empty, since it may watch a stream.
    fn restore_contents(&self, remote: Remote) -> io::Result<()> {
        let (number, about) = (self.number, about(remote, self.number)?);
        let status = Status::parse(&about);
        if status.number("flags", 8) != self.flags {
            remote.call(libc::SYS_fcntl, &[number, libc::F_SETFL as u64, self.flags])?;
        }
        match &self.kind {
            Kind::File { position } if status.number("pos", 10) != *position => {
                remote.call(libc::SYS_lseek, &[number, *position, libc::SEEK_SET as u64])?;
            }
            Kind::EventCounter { count } if status.number("eventfd-count", 16) != *count => {
                self.discard_input(remote)?;
                remote.call(libc::SYS_write, &[number, remote.put(&count.to_ne_bytes())?, 8])?;
            }
            Kind::Pipe { contents } => drop(refill_pipe(remote, number, Some(contents))?),
            Kind::Epoll(_) => {
                for Interest { descriptor, .. } in interests(&about) {
                    // A file that is no longer under that number leaves the set as it is closed.
                    let remove = libc::EPOLL_CTL_DEL as u64;
                    let _ = remote.call(libc::SYS_epoll_ctl, &[number, remove, descriptor]);
                }
            }
            Kind::Listener | Kind::SocketPair => self.discard_input(remote)?,
            Kind::Stream(_) | Kind::File { .. } | Kind::EventCounter { .. } => {}
        }
        Ok(())
    }

    fn discard_input(&self, remote: Remote) -> io::Result<()> {
        for _ in 0..MAX_DISCARDED {
            if !is_readable(remote, self.number)? {
                return Ok(());
            } else if let Kind::Listener = self.kind {
                let connection = remote.call(libc::SYS_accept, &[self.number])?;
                remote.call(libc::SYS_close, &[connection])?;
            } else if remote.call(libc::SYS_read, &[self.number, remote.buffer, BUFFER_BYTES])? == 0
            {
                break;
            }
        }
        refusal("it shuts down a socket")
    }
}

//! A process's mappings, and the pages that are its own.
//!
//! Every saved page is written back. The kernel's soft-dirty bits could tell which have changed,
//! but where they are missing every page reads as clean.

use super::refusal;
use super::remote::Remote;
use crate::trace::thread::Thread;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

const PAGE: u64 = 4096;
const MAX_SAVED_BYTES: usize = 512 << 20;
/// Each page of a mapping that may be in use is looked up at each rewind.
const MAX_MAPPED_BYTES: u64 = 16 << 30;
/// Fewer new pages are quicker to fill with zeros than to give back.
const PAGES_WORTH_A_CALL: u64 = 32;
/// The bits of an entry in `/proc/PID/pagemap` for a page that is in memory or in swap.
const IN_USE: u64 = 0b11 << 62;
/// The instruction `syscall`.
const SYSTEM_CALL: [u8; 2] = [0x0f, 0x05];

#[derive(Clone, Debug)]
struct Mapping {
    range: Range<u64>,
    protection: i32,
    is_shared: bool,
    offset: u64,
    /// 0 for anonymous memory.
    inode: u64,
    name: String,
}

impl Mapping {
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.splitn(6, ' ');
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let ((start, end), rights) = (words.next()?.split_once('-')?, words.next()?);
        let bits = [('r', libc::PROT_READ), ('w', libc::PROT_WRITE), ('x', libc::PROT_EXEC)];
        Some(Mapping {
            range: hex(start)?..hex(end)?,
            protection: bits.iter().filter(|(it, _)| rights.contains(*it)).map(|it| it.1).sum(),
            is_shared: rights.ends_with('s'),
            offset: hex(words.next()?)?,
            inode: words.nth(1)?.parse().ok()?,
            name: words.next().unwrap_or_default().trim().into(),
        })
    }

    fn is_writable(&self) -> bool {
        self.protection & libc::PROT_WRITE != 0
    }

    /// Whether its pages may differ from a file's, or from zeros.
    fn has_own_pages(&self) -> bool {
        let is_the_kernels = self.name.starts_with("[v");
        let may_be_written = self.is_writable() || (self.inode == 0 && self.protection != 0);
        may_be_written && !is_the_kernels
    }

    /// Whether the two have the same part of one file where they overlap.
    fn has_file_of(&self, other: &Mapping) -> bool {
        let origin =
            |it: &Mapping| (it.inode, it.is_shared, it.range.start.wrapping_sub(it.offset));
        origin(self) == origin(other)
    }
}

fn mappings(id: i32) -> io::Result<Vec<Mapping>> {
    let bytes = std::fs::read(format!("/proc/{id}/maps"))?;
    Ok(String::from_utf8_lossy(&bytes).lines().filter_map(Mapping::parse).collect())
}

/// Each process has one in its vDSO.
pub fn find_system_call(thread: Thread) -> io::Result<u64> {
    let find = |mapping: Mapping| {
        let mut code = vec![0; (mapping.range.end - mapping.range.start) as usize];
        thread.read(mapping.range.start, &mut code)?;
        Some(mapping.range.start + code.windows(2).position(|it| it == SYSTEM_CALL)? as u64)
    };
    let vdso = mappings(thread.0)?.into_iter().find(|mapping| mapping.name == "[vdso]");
    vdso.and_then(find).map_or_else(|| refusal("it has no vDSO"), Ok)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Repair {
    Unmap,
    /// With the protection.
    MapZeros(i32),
    Protect(i32),
}

/// What turns the `current` mappings into the `saved` ones. Both are in the order of their addresses.
fn repairs(saved: &[Mapping], current: &[Mapping]) -> io::Result<Vec<(Range<u64>, Repair)>> {
    fn at(all: &[Mapping], address: u64) -> Option<&Mapping> {
        let next = all.get(all.partition_point(|mapping| mapping.range.end <= address))?;
        next.range.contains(&address).then_some(next)
    }
    let mut edges: Vec<_> =
        saved.iter().chain(current).flat_map(|it| [it.range.start, it.range.end]).collect();
    edges.sort_unstable();
    edges.dedup();
    let mut repairs: Vec<(Range<u64>, Repair)> = Vec::new();
    for (start, end) in edges.iter().copied().zip(edges.iter().copied().skip(1)) {
        let repair = match (at(saved, start), at(current, start)) {
            (None, None) => continue,
            (None, Some(grown)) if grown.name == "[stack]" => continue,
            (None, Some(_)) => Repair::Unmap,
            (Some(old), Some(new))
                if (old.inode, new.inode, old.protection) == (0, 0, new.protection) =>
            {
                continue;
            }
            (Some(old), _) if old.inode == 0 => Repair::MapZeros(old.protection),
            (Some(old), Some(new)) if old.has_file_of(new) && old.protection == new.protection => {
                continue;
            }
            (Some(old), Some(new)) if old.has_file_of(new) => Repair::Protect(old.protection),
            (Some(old), _) => return refusal(format!("it unmaps {}", old.name)),
        };
        match repairs.last_mut() {
            Some((range, last)) if range.end == start && *last == repair => range.end = end,
            _ => repairs.push((start..end, repair)),
        }
    }
    Ok(repairs)
}

fn open_pagemap(remote: Remote) -> io::Result<File> {
    File::open(format!("/proc/{}/pagemap", remote.thread.0))
}

/// For each page of the range, whether the process has touched it.
fn pages_in_use(pagemap: &File, range: &Range<u64>) -> io::Result<Vec<bool>> {
    let mut entries = vec![0; ((range.end - range.start) / PAGE * 8) as usize];
    pagemap.read_exact_at(&mut entries, range.start / PAGE * 8)?;
    Ok(entries.as_chunks().0.iter().map(|entry| u64::from_ne_bytes(*entry) & IN_USE != 0).collect())
}

/// The addresses of each run of chosen pages. The first page is at `start`.
fn runs(start: u64, chosen: &[bool]) -> Vec<Range<u64>> {
    let (mut runs, mut address) = (Vec::new(), start);
    for run in chosen.chunk_by(|left, right| left == right) {
        let end = address + run.len() as u64 * PAGE;
        if run[0] {
            runs.push(address..end);
        }
        address = end;
    }
    runs
}

struct SavedPages {
    /// Its place among the mappings.
    mapping: usize,
    is_saved: Vec<bool>,
    /// Each run of them, after its address.
    contents: Vec<(u64, Vec<u8>)>,
}

pub struct SavedMemory {
    mappings: Vec<Mapping>,
    pages: Vec<SavedPages>,
    end_of_heap: u64,
    pub size: usize,
}

impl SavedMemory {
    pub fn save(remote: Remote) -> io::Result<Self> {
        let id = remote.thread.0;
        let mut saved = SavedMemory {
            mappings: mappings(id)?,
            pages: Vec::new(),
            end_of_heap: remote.call(libc::SYS_brk, &[0])?,
            size: 0,
        };
        let (pagemap, mut mapped) = (open_pagemap(remote)?, 0);
        for (place, mapping) in saved.mappings.iter().enumerate() {
            if mapping.is_shared && mapping.is_writable() {
                return refusal("it has memory that it shares");
            } else if !mapping.has_own_pages() {
                continue;
            }
            mapped += mapping.range.end - mapping.range.start;
            if mapped > MAX_MAPPED_BYTES {
                return refusal("it maps more than 16 GiB");
            }
            let mut is_saved = pages_in_use(&pagemap, &mapping.range)?;
            if mapping.inode != 0 {
                is_saved.fill(true);
            }
            let mut contents = Vec::new();
            for run in runs(mapping.range.start, &is_saved) {
                saved.size += (run.end - run.start) as usize;
                if saved.size > MAX_SAVED_BYTES {
                    return refusal("it uses more than 512 MiB");
                }
                let mut bytes = vec![0; (run.end - run.start) as usize];
                remote.thread.read(run.start, &mut bytes).ok_or_else(io::Error::last_os_error)?;
                contents.push((run.start, bytes));
            }
            saved.pages.push(SavedPages { mapping: place, is_saved, contents });
        }
        Ok(saved)
    }

    pub fn restore(&self, remote: Remote) -> io::Result<()> {
        if remote.call(libc::SYS_brk, &[self.end_of_heap])? != self.end_of_heap {
            return refusal("its heap cannot be put back");
        }
        for (range, repair) in repairs(&self.mappings, &mappings(remote.thread.0)?)? {
            let (start, length) = (range.start, range.end - range.start);
            let flags =
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
            match repair {
                Repair::Unmap => remote.call(libc::SYS_munmap, &[start, length]),
                Repair::MapZeros(protection) => remote.call(
                    libc::SYS_mmap,
                    &[start, length, protection as u64, flags as u64, u64::MAX],
                ),
                Repair::Protect(protection) => {
                    remote.call(libc::SYS_mprotect, &[start, length, protection as u64])
                }
            }?;
        }
        if !repairs(&self.mappings, &mappings(remote.thread.0)?)?.is_empty() {
            return refusal("its mappings cannot be put back");
        }
        let pagemap = open_pagemap(remote)?;
        // Through this, pages that the process may only read can be written.
        let memory = File::options().write(true).open(format!("/proc/{}/mem", remote.thread.0))?;
        self.pages.iter().try_for_each(|pages| self.restore_pages(remote, pages, &pagemap, &memory))
    }

    fn restore_pages(
        &self,
        remote: Remote,
        pages: &SavedPages,
        pagemap: &File,
        memory: &File,
    ) -> io::Result<()> {
        let mapping = &self.mappings[pages.mapping];
        let write = |address, bytes: &[u8]| {
            if mapping.is_writable() && remote.thread.write(address, bytes) {
                return Ok(());
            }
            memory.write_all_at(bytes, address)
        };
        if mapping.inode == 0 {
            let in_use = pages_in_use(pagemap, &mapping.range)?;
            let is_new: Vec<_> =
                in_use.iter().zip(&pages.is_saved).map(|(used, saved)| *used && !saved).collect();
            for Range { start, end } in runs(mapping.range.start, &is_new) {
                if end - start < PAGES_WORTH_A_CALL * PAGE {
                    write(start, &vec![0; (end - start) as usize])?;
                } else {
                    let arguments = [start, end - start, libc::MADV_DONTNEED as u64];
                    remote.call(libc::SYS_madvise, &arguments)?;
                }
            }
        }
        pages.contents.iter().try_for_each(|(address, bytes)| write(*address, bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(lines: &[&str]) -> Vec<Mapping> {
        lines.iter().map(|line| Mapping::parse(line).unwrap()).collect()
    }

    #[test]
    fn only_what_has_changed_is_repaired() {
        let saved = parsed(&[
            "1000-5000 rw-p 00000000 00:00 0 ",
            "6000-8000 r--p 00002000 08:01 7    /lib/a b.so",
            "f000-10000 rw-p 00000000 00:00 0   [stack]",
        ]);
        let current = parsed(&[
            "1000-2000 rw-p 00000000 00:00 0 ",
            "2000-3000 ---p 00000000 00:00 0 ",
            "5000-6000 rw-s 00000000 00:01 9    /app.db-shm",
            "6000-7000 r--p 00002000 08:01 7    /lib/a b.so",
            "7000-8000 rw-p 00003000 08:01 7    /lib/a b.so",
            "e000-10000 rw-p 00000000 00:00 0   [stack]",
        ]);
        let wanted = [
            (0x2000..0x5000, Repair::MapZeros(libc::PROT_READ | libc::PROT_WRITE)),
            (0x5000..0x6000, Repair::Unmap),
            (0x7000..0x8000, Repair::Protect(libc::PROT_READ)),
        ];
        assert_eq!(repairs(&saved, &current).unwrap(), wanted);
        assert_eq!(repairs(&saved, &saved).unwrap(), []);
        assert_eq!(repairs(&saved, &[]).unwrap_err().to_string(), "it unmaps /lib/a b.so");
    }
}

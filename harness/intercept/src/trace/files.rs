//! What an [`Overlay`] makes of one system call.

use super::calls::Target;
use super::paths::{self, PathUse};
use super::registers::Arguments;
use super::rewrite::{Replacement, Rewrite};
use super::thread::Thread;
use crate::Overlay;
use crate::overlay::{Intent, Lookup};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

pub fn rewrite(overlay: &Overlay, thread: Thread, number: i64, arguments: &Arguments) -> Rewrite {
    if overlay.census.is_some() {
        count(overlay, thread, number, arguments);
    }
    let rewritten = match number {
        _ if paths::UNSUPPORTED.contains(&number) => Err(Rewrite::failure(libc::ENOSYS)),
        libc::SYS_getcwd => Err(working_folder(overlay, thread, arguments)),
        libc::SYS_getdents64 => Err(super::listing::rewrite(overlay, thread, arguments)),
        _ => (paths::uses(number, arguments).into_iter())
            .filter_map(|file| redirect(overlay, thread, number, arguments, file).transpose())
            .collect::<Result<Vec<_>, _>>(),
    };
    match rewritten {
        Ok(replacements) if replacements.is_empty() => Rewrite::Unchanged,
        Ok(replacements) => Rewrite::Replace(replacements),
        Err(answer) => answer,
    }
}

fn count(overlay: &Overlay, thread: Thread, number: i64, arguments: &Arguments) {
    let note = match number {
        libc::SYS_fcntl => Overlay::note_lock,
        libc::SYS_write | libc::SYS_pwrite64 | libc::SYS_pwritev => Overlay::note_write,
        _ => return,
    };
    if let Some(file) = thread.file(arguments[0] as i32) {
        note(overlay, &file);
    }
}

/// An error is the call's whole answer. A call whose file cannot be told fails, since it might
/// change a real one.
fn redirect(
    overlay: &Overlay,
    thread: Thread,
    number: i64,
    arguments: &Arguments,
    PathUse { target, intent, follows }: PathUse,
) -> Result<Option<Replacement>, Rewrite> {
    let (descriptor, place) = match target {
        Target::Descriptor(index) => (arguments[index] as i32, None),
        Target::Path(index) => (libc::AT_FDCWD, Some(index)),
        Target::PathAt(index) => (arguments[index] as i32, Some(index + 1)),
    };
    let path = match place.map(|place| arguments[place]) {
        None | Some(0) => PathBuf::new(),
        Some(address) => thread.path(address).ok_or(Rewrite::failure(libc::EFAULT))?,
    };
    let open_file = || thread.file(descriptor).ok_or(Rewrite::failure(libc::EBADF));
    let (Some(place), false) = (place, path.as_os_str().is_empty()) else {
        if intent != Intent::Modify || !overlay.is_real(&open_file()?) {
            return Ok(None);
        }
        // A file that is open only for reading can still have its mode and times changed.
        let is_link = number == libc::SYS_linkat;
        return Err(if is_link { Rewrite::failure(libc::EXDEV) } else { Rewrite::Answer(0) });
    };
    let base = if path.is_relative() { open_file()? } else { PathBuf::new() };
    if path.is_relative() && base.is_relative() {
        return Err(Rewrite::failure(libc::ENOTDIR));
    }
    let ends_in_slash = path.as_os_str().as_bytes().ends_with(b"/");
    let follows = follows || (ends_in_slash && matches!(intent, Intent::Look | Intent::Open(_)));
    let lookup = Lookup { path: &path, base: &base, follows, task: thread.0 };
    if let Some(buffer) = paths::link_buffer(number)
        && let Some(target) = overlay.translated_link(lookup)
    {
        let text = target.as_os_str().as_bytes();
        let length = text.len().min(arguments[buffer + 1] as usize);
        return Err(answer(thread, arguments[buffer], &text[..length]));
    }
    let prepared = overlay.prepare(lookup, intent).map_err(|error| Rewrite::of_error(&error))?;
    let Some(actual) = prepared else { return Ok(None) };
    if matches!(intent, Intent::Open(_) | Intent::RenameTo) {
        overlay.note_open(&actual);
    }
    let mut bytes = actual.into_os_string().into_vec();
    bytes.extend(if ends_in_slash { &b"/\0"[..] } else { b"\0" });
    Ok(Some(Replacement { place, bytes, has_length: false }))
}

fn working_folder(overlay: &Overlay, thread: Thread, arguments: &Arguments) -> Rewrite {
    let Some(actual) = thread.file(libc::AT_FDCWD) else { return Rewrite::Unchanged };
    let usual = overlay.usual_path(&actual);
    if usual == actual {
        return Rewrite::Unchanged;
    }
    let text = [usual.as_os_str().as_bytes(), b"\0"].concat();
    if text.len() as u64 > arguments[1] {
        return Rewrite::failure(libc::ERANGE);
    }
    answer(thread, arguments[0], &text)
}

fn answer(thread: Thread, buffer: u64, bytes: &[u8]) -> Rewrite {
    if thread.write(buffer, bytes) {
        Rewrite::Answer(bytes.len() as i64)
    } else {
        Rewrite::failure(libc::EFAULT)
    }
}

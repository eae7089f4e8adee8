//! Snapshots of the user's own traces. Only this command writes them, and never in CI.

use crate::arguments::BackendChoice;
use crate::explore::gather;
use crate::output::replace_file;
use crate::output::terminal::say;
use crate::session;
use crate::status::Status;
use staleproof::internal::{Lab, PIN_EXTENSION, replay, trace};
use staleproof::{Error, Result};
use std::path::{Path, PathBuf};

pub fn pin(paths: &[PathBuf], accept: bool, backend: &BackendChoice) -> Result<Status> {
    if std::env::var("CI").is_ok_and(|value| !["", "0", "false"].contains(&value.as_str())) {
        return Err(Error::Usage(
            "snapshots are never written in CI; run `staleproof pin` on your own machine".into(),
        ));
    }
    let folder = [session::scenario_folder(backend)];
    let scenarios = gather(if paths.is_empty() { &folder } else { paths })?;
    let rig = session::rig(backend)?;
    let (mut lab, mut status) = (Lab::new(&rig)?, Status::Pass);
    for named in scenarios {
        if let Some(obstacle) = rig.obstacle(&named.scenario) {
            say(&format!("left out {}: it {obstacle}", named.name));
            continue;
        }
        let run = replay(&mut lab, &named.scenario)?;
        if let Some(reason) = run.abandoned {
            return Err(Error::Inconclusive(format!("{}: {reason}", named.name)));
        }
        let (path, text) =
            (Path::new(&named.name).with_extension(PIN_EXTENSION), trace::text(&run, rig.file()));
        match named.pinned.map(|pinned| trace::departure(&run, rig.file(), &pinned)) {
            Some(None) => say(&format!("unchanged {}", path.display())),
            Some(Some(departure)) if !accept => {
                say(&format!(
                    "{}: {}\n\n{text}\nTo keep this trace, add --accept.",
                    path.display(),
                    departure.message
                ));
                status = Status::Finding;
            }
            _ => {
                replace_file(&path, text.as_bytes())?;
                say(&format!("pinned {}\n{text}", path.display()));
            }
        }
    }
    Ok(status)
}

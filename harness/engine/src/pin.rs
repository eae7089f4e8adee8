//! Snapshots of the user's own traces. Only this writes them, and never in CI.

use crate::harness::gather;
use crate::output::replace_file;
use crate::{Error, Harness, Report, Result, Verdict};
use staleproof_core::explore::replay;
use staleproof_core::render::trace;
use staleproof_core::run::Runner;
use staleproof_core::scenario::PIN_EXTENSION;
use std::path::{Path, PathBuf};

impl Harness {
    /// Saves each scenario's trace beside it. One that differs from its saved trace fails the
    /// report, unless `accept` has it replaced. Refused where the variable `CI` is set.
    pub fn pin(&self, paths: &[PathBuf], accept: bool) -> Result<Report> {
        if std::env::var("CI").is_ok_and(|value| !["", "0", "false"].contains(&value.as_str())) {
            return Err(Error::Usage(
                "snapshots are never written in CI; run `staleproof pin` on your own machine"
                    .into(),
            ));
        }
        let (scenarios, setup) = (gather(paths)?, self.setup()?);
        let (mut runner, mut verdict, mut lines) = (Runner::new(setup)?, Verdict::Pass, Vec::new());
        for named in scenarios {
            if let Some(obstacle) = setup.obstacle(&named.scenario) {
                lines.push(format!("left out {}: it {obstacle}", named.name));
                continue;
            }
            let run = replay(&mut runner, &named.scenario)?;
            if let Some(reason) = run.abandoned {
                return Err(Error::Inconclusive(format!("{}: {reason}", named.name)));
            }
            let path = Path::new(&named.name).with_extension(PIN_EXTENSION);
            let text = trace::text(&run, setup.file());
            lines.push(
                match named.pinned.map(|pinned| trace::departure(&run, setup.file(), &pinned)) {
                    Some(None) => format!("unchanged {}", path.display()),
                    Some(Some(departure)) if !accept => {
                        verdict = Verdict::Fail;
                        format!(
                            "{}: {}\n\n{text}\nTo keep this trace, add --accept.",
                            path.display(),
                            departure.message
                        )
                    }
                    _ => {
                        replace_file(&path, text.as_bytes())?;
                        format!("pinned {}\n{text}", path.display())
                    }
                },
            );
        }
        Ok(Report::told(Default::default(), verdict, lines.join("\n")))
    }
}

//! The results folder. A list in it names the files that are ours; no other is ever touched.

use super::{html, junit, sarif, summary};
use crate::{Error, Result};
use staleproof_core::error::Doing;
use staleproof_core::report::Finding;
use staleproof_core::report::Results;
use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

const LIST: &str = ".staleproof-files";
const RESULTS: &str = "results.json";
const SUMMARY: &str = "summary.json";
const REPORTS: [&str; 5] = [RESULTS, SUMMARY, "junit.xml", "report.html", "staleproof.sarif"];
const FINDINGS: &str = "findings";

pub struct Folder {
    path: PathBuf,
    ours: BTreeSet<PathBuf>,
    /// Ours from an earlier run, and kept because this run reads from among them.
    kept: BTreeSet<PathBuf>,
    /// The folder itself, locked against other runs.
    lock: fs::File,
}

impl Drop for Folder {
    /// A child that another thread is starting may hold the descriptor a moment longer.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

/// Leaves the old file or the new one, never part of either.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut builder = tempfile::Builder::new();
    let file = builder
        .permissions(fs::Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(path));
    let written = file.and_then(|mut file| file.write_all(bytes).map(|()| file));
    written
        .and_then(|file| file.persist(path).map_err(|error| error.error))
        .map(drop)
        .doing("write", path)
}

impl Folder {
    /// `inputs` are the scenario files that the run reads.
    pub fn claim(path: &Path, inputs: &[&Path]) -> Result<Folder> {
        fs::create_dir_all(path).doing("create the results folder", path)?;
        let lock = fs::File::open(path).doing("open", path)?;
        // Any other error means that this file system has no locks.
        if let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::Usage(format!(
                "another run is writing its results to {}; wait for it, or choose another --out",
                path.display()
            )));
        }
        let real = path.canonicalize().doing("find", path)?;
        let stays_inside = |name: &PathBuf| {
            let folder = real.join(name).parent().and_then(|folder| folder.canonicalize().ok());
            name.components().all(|part| matches!(part, Component::Normal(_)))
                && folder.is_some_and(|folder| folder.starts_with(&real))
        };
        let list = fs::read_to_string(path.join(LIST)).unwrap_or_default();
        let ours: BTreeSet<_> = list.lines().map(PathBuf::from).filter(stays_inside).collect();
        if let Some(name) =
            REPORTS.iter().find(|name| path.join(name).exists() && !ours.contains(Path::new(name)))
        {
            return Err(Error::Usage(format!(
                "{} was not written by staleproof; move it, or choose another --out",
                path.join(name).display()
            )));
        }
        let reads_from_here = inputs
            .iter()
            .flat_map(|input| input.canonicalize())
            .any(|input| input.starts_with(real.join(FINDINGS)));
        let kept = ours
            .iter()
            .filter(|name| reads_from_here && name.starts_with(FINDINGS))
            .cloned()
            .collect();
        Ok(Folder { path: path.into(), ours, kept, lock })
    }

    pub fn results_in(folder: &Path) -> Result<Results> {
        let path = folder.join(RESULTS);
        serde_json::from_slice(&fs::read(&path).doing("read", &path)?).doing("understand", &path)
    }

    pub fn scenarios_by_cause(folder: &Path) -> Result<Vec<Vec<PathBuf>>> {
        let path = folder.join(SUMMARY);
        let causes = summary::scenarios_by_cause(&fs::read(&path).doing("read", &path)?)
            .doing("understand", &path)?;
        Ok(causes
            .iter()
            .map(|names| names.iter().map(|name| folder.join(name)).collect())
            .collect())
    }

    /// Brings the folder up to date, and returns the path of each finding's scenario.
    pub fn write(&mut self, results: &Results) -> Result<Vec<PathBuf>> {
        let findings = results.findings();
        let mut names: Vec<PathBuf> = Vec::new();
        for finding in &findings {
            names.push(self.name_for(finding, &names));
        }
        let current: BTreeSet<_> = names
            .iter()
            .cloned()
            .chain(REPORTS.map(PathBuf::from))
            .chain(self.kept.clone())
            .collect();
        let outdated = &self.ours - &current;
        self.list(&self.ours | &current)?;
        if !findings.is_empty() {
            fs::create_dir_all(self.path.join(FINDINGS))
                .doing("create", self.path.join(FINDINGS))?;
        }
        for (finding, name) in findings.iter().zip(&names) {
            replace_file(&self.path.join(name), finding.scenario().as_bytes())?;
        }
        let paths: Vec<_> = names.iter().map(|name| self.path.join(name)).collect();
        let reports = [
            serde_json::to_string(results).expect("results are plain data"),
            summary::render(results, &names),
            junit::render(results),
            html::render(results, &paths),
            sarif::render(results, &paths),
        ];
        for (name, text) in REPORTS.iter().zip(reports) {
            replace_file(&self.path.join(name), text.as_bytes())?;
        }
        for name in outdated {
            // It may be gone already, and its folder goes only once that is empty.
            let _ = fs::remove_file(self.path.join(&name));
            let folders = name.ancestors().skip(1).filter(|folder| folder.starts_with(FINDINGS));
            folders.for_each(|folder| drop(fs::remove_dir(self.path.join(folder))));
        }
        self.list(current).map(|()| paths)
    }

    /// Lets `fill` create a folder of files inside ours, unless something is in its place.
    pub fn fill(&mut self, folder: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        if folder.exists() {
            return Err(Error::Usage(format!(
                "cannot keep files in {}: it exists",
                folder.display()
            )));
        }
        fill(folder)?;
        let files = fs::read_dir(folder).doing("read", folder)?.flatten().map(|entry| entry.path());
        let names = files.filter_map(|file| Some(file.strip_prefix(&self.path).ok()?.to_owned()));
        self.list(names.chain(self.ours.clone()).collect())
    }

    fn list(&mut self, ours: BTreeSet<PathBuf>) -> Result<()> {
        self.ours = ours;
        let lines: String = self.ours.iter().map(|name| format!("{}\n", name.display())).collect();
        replace_file(&self.path.join(LIST), lines.as_bytes())
    }

    /// Made of our words and the letters of a query's name: nothing that a reader says reaches a file name.
    fn name_for(&self, finding: &Finding, taken: &[PathBuf]) -> PathBuf {
        let request = finding.identity.symptom.request.as_deref().unwrap_or_default();
        let before_query = request.chars().take_while(|letter| *letter != '?');
        let request: String = before_query.filter(char::is_ascii_alphanumeric).take(40).collect();
        let stem = if request.is_empty() {
            finding.kind().to_string()
        } else {
            format!("{}-{request}", finding.kind())
        };
        let numbered = |number| match number {
            1 => Path::new(FINDINGS).join(format!("{stem}.scenario")),
            _ => Path::new(FINDINGS).join(format!("{stem}-{number}.scenario")),
        };
        let is_free = |name: &PathBuf| {
            !taken.contains(name)
                && !self.kept.contains(name)
                && (self.ours.contains(name) || !self.path.join(name).exists())
        };
        (1..).map(numbered).find(is_free).expect("some number is free")
    }
}

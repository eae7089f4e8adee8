//! Drafts a backend file from the requests that a user or a test suite makes of a server.

mod draft;
mod exchange;
mod fields;
mod login;
mod proxy;
mod wire;

use super::program;
use super::trial::Trial;
use crate::{Error, Result};
use proxy::Proxy;
use staleproof_core::error::Doing;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

const POLL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Recording {
    /// A shell command that makes the requests.
    pub tests: Option<String>,
    /// 0 for any that is free.
    pub port: u16,
}

impl Recording {
    /// `wanted` is the user's choice of database.
    pub fn draft(&self, trial: &mut Trial, wanted: Option<&Path>) -> Result<()> {
        if program::names_copy(&trial.file.words) {
            return Err(Error::Usage(
                "give the command as you usually type it, with no {db} or {dir}; it runs on private copies".into(),
            ));
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port))
            .doing("listen on", format!("port {}", self.port))?;
        (trial.progress)("starting the server on private copies of its files");
        trial.file.requests = Some(("http", vec!["/".into()]));
        let (mut server, census) = trial.rehearsal_with_census()?;
        trial.open(&mut server)?;
        let address = server.address().expect("an HTTP server that is open has an address");
        let proxy = Proxy::start(listener, address, census.clone(), server.folder())?;
        match &self.tests {
            Some(tests) => run_tests(trial, tests, &proxy.url())?,
            None => {
                (trial.progress)(&format!("recording at {} until you press Ctrl-C", proxy.url()));
                while !trial.halt.is_set() {
                    std::thread::sleep(POLL);
                }
                trial.halt.lower();
            }
        }
        let (recorded, found) = (proxy.finish()?, census.databases());
        let refusals = server.backend.isolation.refusals();
        let folder = server.folder().to_owned();
        drop(server);
        let drafted = draft::draft(trial, &recorded, &found, wanted, &folder);
        drafted.map_err(|error| error.with_line(refusals))
    }
}

/// Tests that fail have still made requests.
fn run_tests(trial: &mut Trial, tests: &str, url: &str) -> Result<()> {
    (trial.progress)(&format!("recording at {url} while the tests run"));
    let mut command = Command::new("sh");
    command.args(["-c", tests]).env("STALEPROOF_URL", url).stdout(std::io::stderr());
    if !trial.folder.as_os_str().is_empty() {
        command.current_dir(trial.folder);
    }
    let mut child = command.stdin(Stdio::null()).spawn().doing("start", "sh")?;
    let status = loop {
        if let Some(status) = child.try_wait().doing("wait for", "the tests")? {
            break status;
        } else if trial.halt.is_set() {
            let _ = child.kill();
        }
        std::thread::sleep(POLL);
    };
    trial.halt.lower();
    if !status.success() {
        let warning = format!("warning: the tests ended with {status}");
        (trial.progress)(&warning);
        trial.told.push(warning);
    }
    Ok(())
}

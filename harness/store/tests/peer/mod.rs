//! Runs calls in a real MemPalace, through `mempalace_peer.py`.

use serde_json::Value;
use std::path::Path;
use std::process::{Command, Stdio};

/// One answer for each call that reads.
pub fn run(version: &str, folder: &Path, role: &str, calls: &[Value]) -> Value {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (tools, home) = (here.join("../../target/tools"), tempfile::tempdir().unwrap());
    let mut command = Command::new(tools.join("venv/bin/python"));
    command
        .arg(here.join("tests/mempalace_peer.py"))
        .arg(tools.join(format!("mempalace-{version}")))
        .arg(folder)
        .arg(role);
    command.env("HOME", home.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().expect("ci/install-tools installs Python");
    serde_json::to_writer(child.stdin.take().unwrap(), calls).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "MemPalace {version} failed; its traceback is above");
    serde_json::from_slice(&output.stdout).unwrap()
}

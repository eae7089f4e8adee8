//! Programs that a backend file names.

use crate::error::{Error, Result};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Runtimes that would otherwise order their file operations differently from run to run.
const STEADY_RUNTIMES: [(&str, &str); 2] = [("UV_THREADPOOL_SIZE", "1"), ("PYTHONHASHSEED", "0")];

#[derive(Clone, Debug)]
pub struct Program {
    pub words: Vec<String>,
    pub folder: PathBuf,
    pub environment: BTreeMap<String, String>,
}

impl Program {
    pub fn new(
        words: &[String],
        environment: &BTreeMap<String, String>,
        folder: &Path,
    ) -> std::result::Result<Self, String> {
        if words.is_empty() {
            return Err("a command needs at least the program's name".into());
        }
        Ok(Program { words: words.into(), folder: folder.into(), environment: environment.clone() })
    }

    /// Whether a placeholder appears in its arguments or its environment.
    pub fn mentions(&self, placeholder: &str) -> bool {
        self.words.iter().chain(self.environment.values()).any(|word| word.contains(placeholder))
    }

    /// `fill` replaces placeholders in the arguments and the environment.
    pub fn command(&self, fill: &dyn Fn(&str) -> String) -> Result<Command> {
        let name = &self.words[0];
        let search = self.environment.get("PATH").map(Into::into).or(std::env::var_os("PATH"));
        let program = which::which_in(name, search, &self.folder).map_err(|_| {
            let place = match name.contains('/') {
                true => format!("in {}", self.folder.display()),
                false => "on PATH".into(),
            };
            Error::Inconclusive(format!("cannot start `{name}`: no such executable file {place}"))
        })?;
        let mut command = Command::new(program);
        command.args(self.words[1..].iter().map(|word| fill(word))).current_dir(&self.folder);
        command.envs(STEADY_RUNTIMES);
        command.envs(self.environment.iter().map(|(key, value)| (key, fill(value))));
        Ok(command)
    }

    /// Runs it to its end, with its output on our stderr.
    pub fn complete(&self) -> Result<()> {
        let status =
            self.command(&str::to_owned)?.stdin(Stdio::null()).stdout(std::io::stderr()).status();
        let problem = match status {
            Ok(status) if status.success() => return Ok(()),
            Ok(status) => status.to_string(),
            Err(error) => error.to_string(),
        };
        Err(Error::Inconclusive(format!("`{}` failed: {problem}", self.words.join(" "))))
    }
}

//! Programs that a backend file names.

use crate::error::{Error, Result};
use crate::redact::secrets::Secrets;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

/// Runtimes that would otherwise order their file operations differently from run to run.
const STEADY_RUNTIMES: [(&str, &str); 2] = [("UV_THREADPOOL_SIZE", "1"), ("PYTHONHASHSEED", "0")];

#[derive(Clone, Debug)]
pub struct Program {
    pub words: Vec<String>,
    pub folder: PathBuf,
    pub environment: BTreeMap<String, String>,
    pub secrets: Secrets,
    is_sent_path: bool,
    /// Whether `{port}` stands for a free port.
    pub takes_port: bool,
    /// Shared by its clones.
    behind_shim: Arc<OnceLock<Option<PathBuf>>>,
}

impl Program {
    pub fn new(
        words: &[String],
        environment: &BTreeMap<String, String>,
        folder: &Path,
        secrets: &Secrets,
    ) -> std::result::Result<Self, String> {
        if words.is_empty() {
            return Err("a command needs at least the program's name".into());
        }
        Ok(Program {
            words: words.into(),
            folder: folder.into(),
            environment: environment.clone(),
            secrets: secrets.clone(),
            is_sent_path: false,
            takes_port: false,
            behind_shim: Arc::default(),
        })
    }

    /// Whether a placeholder appears in its arguments or its environment.
    pub fn mentions(&self, placeholder: &str) -> bool {
        self.words.iter().chain(self.environment.values()).any(|word| word.contains(placeholder))
    }

    /// For one that learns where the copy is from what it is sent.
    pub fn sent_path(self) -> Self {
        Program { is_sent_path: true, ..self }
    }

    /// Whether it uses its usual paths, which an overlay must then lead to copies.
    pub fn needs_overlay(&self) -> bool {
        !self.is_sent_path && !self.mentions("{db}") && !self.mentions("{dir}")
    }

    /// Whether a start of it holds for one case's path alone.
    pub fn depends_on_path(&self) -> bool {
        self.needs_overlay()
            || ["{db}", "{dir}", "{tmp}", "{out}"].iter().any(|it| self.mentions(it))
    }

    /// `fill` replaces placeholders in the arguments and the environment.
    pub fn command(&self, fill: &dyn Fn(&str) -> String) -> Result<Command> {
        let fill = |word: &str| self.secrets.fill(&fill(word), str::to_owned);
        let name = &self.words[0];
        let search = self.environment.get("PATH").map(Into::into).or(std::env::var_os("PATH"));
        let program = which::which_in(name, search.as_ref(), &self.folder).map_err(|_| {
            let place = if name.contains('/') {
                format!("in {}", self.folder.display())
            } else {
                "on PATH".into()
            };
            Error::Inconclusive(format!("cannot start `{name}`: no such executable file {place}"))
        })?;
        let real = self.behind_shim.get_or_init(|| self.ask_pyenv(&program));
        let mut command = Command::new(real.as_ref().unwrap_or(&program));
        command.args(self.words[1..].iter().map(|word| fill(word))).current_dir(&self.folder);
        command.envs(STEADY_RUNTIMES);
        command.envs(self.environment.iter().map(|(key, value)| (key, fill(value))));
        // As pyenv does, unless it has chosen the system's Python.
        let root = program.ancestors().nth(2).unwrap_or(&program);
        if let Some(bin) =
            real.as_ref().and_then(|real| real.parent()).filter(|bin| bin.starts_with(root))
        {
            let rest = self.environment.get("PATH").map(|path| fill(path).into()).or(search);
            command.env("PATH", [bin.into(), rest.unwrap_or_default()].join(OsStr::new(":")));
        }
        Ok(command)
    }

    /// A shim of pyenv starts dozens of processes to choose the program, which under the tracer takes
    /// longer than Python does. So it is asked once.
    fn ask_pyenv(&self, shim: &Path) -> Option<PathBuf> {
        let root = shim.parent().filter(|folder| folder.ends_with("shims"))?.parent()?;
        let script = std::fs::read_to_string(shim).ok()?;
        let pyenv = script.lines().last()?.strip_prefix("exec \"")?.split_once("\" exec ")?.0;
        let mut which = Command::new(Some(pyenv).filter(|path| path.ends_with("/pyenv"))?);
        which.arg("which").arg(shim.file_name()?).current_dir(&self.folder);
        let output = which.envs(&self.environment).env("PYENV_ROOT", root).output().ok()?;
        if !output.status.success() {
            return None;
        }
        let path = String::from_utf8(output.stdout).ok()?;
        Some(path.trim_end().into())
    }
}

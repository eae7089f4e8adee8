//! Tells the program's own source from the libraries that it uses.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Read;
use std::path::Path;
use std::process::Command;

const PACKAGE_FOLDERS: [&str; 3] = ["site-packages", "dist-packages", "node_modules"];
const TOOLCHAIN_FOLDERS: [&str; 2] = [".cargo", ".rustup"];
/// A longer file is more than a launcher.
const LAUNCHER_BYTES: u64 = 1024;

/// Whether a package manager has put the file there.
pub fn is_installed(path: &Path) -> bool {
    let folders = PACKAGE_FOLDERS.iter().chain(&TOOLCHAIN_FOLDERS);
    folders.into_iter().any(|name| path.iter().any(|part| part == *name))
        || is_installed_script(path)
}

/// A package's launcher lies in `bin`, and so may a module that doubles as a script.
fn is_installed_script(path: &Path) -> bool {
    let Some(bin) = path.parent().filter(|folder| folder.ends_with("bin")) else { return false };
    if bin.parent().is_some_and(|it| PACKAGE_FOLDERS.iter().any(|name| it.ends_with(name))) {
        return true;
    }
    let libraries = std::fs::read_dir(bin.with_file_name("lib")).into_iter().flatten().flatten();
    libraries.into_iter().any(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python"))
}

/// The words of the commands, and of the launchers that they run.
#[derive(Debug, Default)]
pub struct ProgramNames(BTreeSet<String>);

impl ProgramNames {
    pub fn add(&mut self, command: &Command) {
        let folder = command.get_current_dir().unwrap_or(".".as_ref());
        for word in [command.get_program()].into_iter().chain(command.get_args()) {
            let Ok(file) = folder.join(word).canonicalize() else {
                // A path that does not exist may well lead to the scratch folder.
                if !Path::new(word).is_absolute() {
                    self.add_words(&word.to_string_lossy());
                }
                continue;
            };
            self.0.extend(package(&file));
            let mut script = String::new();
            if is_installed_script(&file)
                && let Ok(launcher) = std::fs::File::open(&file)
                && launcher.take(LAUNCHER_BYTES).read_to_string(&mut script).is_ok()
            {
                script
                    .lines()
                    .filter(|line| line.contains("import "))
                    .for_each(|line| self.add_words(line));
            }
        }
    }

    fn add_words(&mut self, text: &str) {
        let words = text.split(|letter: char| !letter.is_alphanumeric() && !"_-".contains(letter));
        self.0.extend(words.map(normalised));
    }

    pub fn include(&self, path: &Path) -> bool {
        package(path).is_some_and(|package| self.0.contains(&package))
    }
}

fn normalised(name: &str) -> String {
    name.to_lowercase().replace('-', "_")
}

/// The name of the installed package that holds the file, without its scope.
fn package(path: &Path) -> Option<String> {
    let parts: Vec<_> = path.iter().filter_map(OsStr::to_str).collect();
    let folder = parts.iter().rposition(|part| PACKAGE_FOLDERS.contains(part))?;
    let name = parts[folder + 1..].iter().find(|part| !part.starts_with('@'))?;
    // `pip install --target` puts the launchers of all packages there.
    (*name != "bin").then(|| normalised(name.trim_end_matches(".py")))
}

//! The program's own writes in a draft.

use toml::Value;

/// A write that the program's own code makes.
#[derive(Clone)]
pub struct OwnWrite {
    pub name: String,
    /// `run`, `http` or `mcp`.
    pub key: &'static str,
    pub value: Value,
}

/// One of the program's writes, in the forms that are worth trying. The earlier are preferred.
#[derive(Clone)]
pub struct Candidate {
    pub name: String,
    /// `run`, `http` or `mcp`.
    pub key: &'static str,
    pub forms: Vec<Value>,
}

impl Candidate {
    fn form(&self, place: usize) -> OwnWrite {
        let name = format!("{} ({place})", self.name);
        OwnWrite { name, key: self.key, value: self.forms[place].clone() }
    }

    /// Under names of their own.
    pub fn all_forms(&self) -> impl Iterator<Item = OwnWrite> {
        (0..self.forms.len()).map(|place| self.form(place))
    }
}

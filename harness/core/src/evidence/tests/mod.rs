//! Each test is a table of stories, with what one function makes of each.

mod calls;
mod diagnosis;
mod lag;
mod lines;
mod side_effects;
mod situations;
mod state;
pub mod story;
mod windows;

use super::Observed;

/// A row is `STORY == OUTCOME`, and may go on in lines that are indented further.
#[track_caller]
fn check(table: &str, outcome: impl Fn(&[Observed]) -> String) {
    let table = table.replace("\n            ", " ");
    let rows = table.lines().map(str::trim).filter(|row| !row.is_empty() && !row.starts_with('#'));
    let wrong: Vec<_> = rows
        .filter_map(|row| {
            let (story, due) = row.split_once("==").expect(row);
            let found = outcome(&story::observe(story));
            (found != due.trim()).then(|| format!("{row}\n    but found: {found}"))
        })
        .collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

/// The names of those that hold.
fn words<'a>(flags: impl IntoIterator<Item = (&'a str, bool)>) -> String {
    list(flags.into_iter().filter(|(_, holds)| *holds).map(|(name, _)| name), " ")
}

fn list(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

//! Recognises a function of one line that only passes on its arguments, such as a `query(sql)`.

use crate::text::pattern;
use regex::Regex;
use std::sync::LazyLock;

/// The start of a function in Python, JavaScript, Go or Rust, with its parameters.
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"\b(?:def|function|fn|func(?: \([^)]*\))?) ?\w*\((?<named>[^)]*)\)",
        r"|= (?:async )?\((?<arrow>[^)]*)\) =>",
        r"|^\s*(?:async )?\w+\((?<method>[^)]*)\) \{$",
    ))
});
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"\w+"));
/// The argument that holds the statement, which may follow a context.
static STATEMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\.\w+\((?:ctx, |\*|\.\.\.)?(\w+)[,)]"));

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// `source` holds the line with this number and its neighbours.
pub fn is_one_line_helper(source: &[(usize, String)], number: usize) -> bool {
    let line = |wanted| source.iter().find(|(it, _)| *it == wanted).map_or("", |(_, text)| text);
    let (text, mut following) = (line(number), (1..=2).map(|step| line(number + step)));
    let is_last = following
        .find(|it| !it.trim().is_empty())
        .is_none_or(|next| indentation(next) < indentation(text));
    let header = match HEADER.captures(text) {
        None if is_last => HEADER.captures(line(number.saturating_sub(1))),
        on_same_line => on_same_line,
    };
    let Some(parameters) = header.and_then(|found| found.iter().skip(1).flatten().next()) else {
        return false;
    };
    let is_parameter =
        |name: &str| WORD.find_iter(parameters.as_str()).any(|it| it.as_str() == name);
    STATEMENT.captures(text).is_some_and(|found| is_parameter(&found[1]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_helper_passes_on_its_statement_and_does_nothing_else() {
        for (source, is_helper) in [
            ("def one(self, sql):\n    return self.db.execute(sql).fetchone()\n\ndef b():", true),
            (
                "\nconst get = (sql, ...values) => db.prepare(sql).get(...values);\nconst a = 1;",
                true,
            ),
            ("  all(sql) {\n    return this.db.prepare(sql).all();\n  }", true),
            (
                "func (s *Store) row(ctx Context, q string) *Row {\n    return s.db.QueryRowContext(ctx, q)\n}",
                true,
            ),
            ("def count(self, id):\n    return self.db.execute('SELECT 1', (id,))\n", false),
            ("def count(self, id):\n    return self.db.execute(COUNT, (id,))\n", false),
            ("def both(sql):\n    db.execute(sql)\n    db.execute(sql)", false),
        ] {
            let lines: Vec<_> = (1..).zip(source.lines().map(String::from)).collect();
            assert_eq!(is_one_line_helper(&lines, 2), is_helper, "{source}");
        }
    }
}

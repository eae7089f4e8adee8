//! A structured answer, put together again from its leaves.

use super::STATUS;
use crate::redact::Redactor;
use crate::text::excerpt;
use std::collections::BTreeMap;

const MAX_LEAF: usize = 40;

#[derive(Default)]
struct Node<'a> {
    leaf: Option<&'a str>,
    children: BTreeMap<&'a str, Node<'a>>,
    /// It is chosen, or holds something that is.
    is_shown: bool,
}

impl Node<'_> {
    /// Its children in the order of their numbers, if it is a list.
    fn items(&self) -> Option<Vec<&Self>> {
        (0..self.children.len()).map(|index| self.children.get(&*index.to_string())).collect()
    }

    fn text(&self, redactor: &Redactor) -> String {
        if let Some(leaf) = self.leaf {
            return redactor.stand_in_for_json(leaf).unwrap_or_else(|| excerpt(leaf, MAX_LEAF));
        }
        let shown = |label: String, node: &Node| match node {
            Node { is_shown: true, .. } => label + &node.text(redactor),
            _ => "...".into(),
        };
        let label = |key: &str| {
            let key = redactor.message(&key.replace("~1", "/").replace("~0", "~"));
            format!("{}: ", serde_json::Value::from(excerpt(&key, MAX_LEAF)))
        };
        let (mut parts, [open, close]): (Vec<_>, _) = match self.items() {
            Some(items) if !items.is_empty() => {
                (items.into_iter().map(|item| shown(String::new(), item)).collect(), ['[', ']'])
            }
            _ => {
                (self.children.iter().map(|(key, it)| shown(label(key), it)).collect(), ['{', '}'])
            }
        };
        parts.dedup_by(|later, earlier| later == "..." && earlier == "...");
        format!("{open}{}{close}", parts.join(", "))
    }
}

/// On one line, after any HTTP status. Each leaf that is not chosen by its pointer is left out as `...`.
pub fn as_json(
    fields: &BTreeMap<String, String>,
    is_chosen: impl Fn(&str) -> bool,
    redactor: &Redactor,
) -> String {
    let mut root = Node::default();
    for (pointer, leaf) in fields.iter().filter(|(pointer, _)| *pointer != STATUS) {
        let (mut node, is_shown) = (&mut root, is_chosen(pointer));
        for key in pointer.split('/').skip(1) {
            node = node.children.entry(key).or_default();
            node.is_shown |= is_shown;
        }
        node.leaf = Some(leaf);
    }
    let status = fields.get(STATUS).map(|status| format!("status {status} "));
    status.unwrap_or_default() + &root.text(redactor)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::answers::Patterns;

    fn shown(json: &str, is_chosen: impl Fn(&str) -> bool) -> String {
        let fields = Patterns::default().fields(&json.parse().unwrap(), &Default::default());
        as_json(&fields, is_chosen, &Redactor::default())
    }

    #[test]
    fn an_answer_reads_as_it_was_sent() {
        for json in ["7", "[]", "[[[1]], [[16]]]", r#"{"a/b": {"1": null}, "c": ["x", {}]}"#] {
            assert_eq!(shown(json, |_| true), json);
        }
    }

    #[test]
    fn what_is_not_chosen_is_left_out_and_a_list_keeps_its_order() {
        let json = r#"{"a": [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11], "b": 1}"#;
        let text = shown(json, |pointer| ["/a/2", "/a/10"].contains(&pointer));
        assert_eq!(text, r#"{"a": [..., 2, ..., 10, ...], ...}"#);
    }
}

//! The right answers to the store's own reads, computed naively and with none of the store's code.

use super::vocabulary::SHELVES;
use staleproof_model::Argument::{Number, Vector, Word};
use staleproof_model::{
    Answer, Argument, OwnModel, Ranking, Row, Table, Verb, found, same_rows, same_sequence,
};

/// The row's metadata. It derives from the text, so that writes move rows between filters.
pub fn shelf(row: &Row) -> usize {
    row.text.bytes().map(usize::from).sum::<usize>() % SHELVES
}

pub enum Query<'a> {
    /// One page of the rows on a shelf, in insertion order.
    Page { shelf: usize, offset: usize, limit: usize },
    /// For each vector, the `k` nearest rows on a shelf.
    Rank { shelf: usize, vectors: Vec<Vec<f32>>, k: usize },
    /// Every row whose text holds this word.
    Search(&'a str),
    /// The number of rows according to the list of collections.
    List,
}

impl<'a> Query<'a> {
    /// The parser has checked the arguments' shape.
    pub fn of(verb: Verb, arguments: &'a [Argument]) -> Self {
        match (verb.name(), arguments) {
            ("page", &[_, Number(shelf), _, Number(offset), _, Number(limit)]) => {
                Query::Page { shelf, offset, limit }
            }
            ("rank", [_, Number(shelf), vectors @ .., Number(k)]) => {
                let numbers = |argument: &Argument| {
                    if let Vector(it) = argument { Some(it.clone()) } else { None }
                };
                Query::Rank {
                    shelf: *shelf,
                    vectors: vectors.iter().filter_map(numbers).collect(),
                    k: *k,
                }
            }
            ("search", [Word(word)]) => Query::Search(word),
            _ => Query::List,
        }
    }

    fn rows<'t>(&self, table: &'t Table) -> Vec<&'t Row> {
        let all = table.rows().map(|row| &**row);
        match *self {
            Query::Page { shelf: wanted, offset, limit } => {
                let rows = table.oldest_first().into_iter().map(|row| &**row);
                rows.filter(|row| shelf(row) == wanted).skip(offset).take(limit).collect()
            }
            Query::Rank { shelf: wanted, .. } => all.filter(|row| shelf(row) == wanted).collect(),
            Query::Search(word) => all.filter(|row| has_word(&row.text, word)).collect(),
            Query::List => all.collect(),
        }
    }
}

fn has_word(text: &str, word: &str) -> bool {
    text.split(|letter: char| !letter.is_alphanumeric()).any(|part| part.eq_ignore_ascii_case(word))
}

pub struct StoreModel;

impl OwnModel for StoreModel {
    fn expected(&self, table: &Table, verb: Verb, arguments: &[Argument]) -> Answer {
        let query = Query::of(verb, arguments);
        let rows = query.rows(table);
        match query {
            Query::List => Answer::Count(rows.len() as u64),
            Query::Rank { vectors, k, .. } => Answer::Lists(
                vectors.iter().map(|at| Ranking::of(rows.clone(), at).top(k)).collect(),
            ),
            Query::Page { .. } | Query::Search(_) => {
                Answer::Rows(rows.into_iter().map(found).collect())
            }
        }
    }

    fn agrees(&self, table: &Table, verb: Verb, arguments: &[Argument], answer: &Answer) -> bool {
        let query = Query::of(verb, arguments);
        let rows = query.rows(table);
        match (query, answer) {
            (Query::List, Answer::Count(count)) => *count == rows.len() as u64,
            (Query::Search(_), Answer::Rows(given)) => same_rows(rows, given),
            (Query::Page { .. }, Answer::Rows(given)) => same_sequence(rows, given),
            (Query::Rank { vectors, k, .. }, Answer::Lists(lists)) => {
                let mut pairs = vectors.iter().zip(lists);
                lists.len() == vectors.len()
                    && pairs.all(|(at, given)| Ranking::of(rows.clone(), at).is_top(k, given))
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use staleproof_core::schedule::Action;
    use staleproof_model::{Change, Found, Read, Request};

    fn put(id: &str, text: &str, vector: [f32; 2]) -> Change {
        Change::Put(Row { id: id.into(), text: text.into(), vector: vector.into() }.into())
    }

    fn rows(rows: &[(&str, &str)]) -> Answer {
        Answer::Rows(rows.iter().map(|(id, text)| Found::new(*id, *text)).collect())
    }

    /// Also checks that the model accepts its own answer.
    fn is_right(changes: &[Change], step: &str, answer: &Answer) -> bool {
        let schedule = crate::parse(&format!("r1 {step}"), "step").unwrap().schedule;
        let Action::Reader(_, Request::Read(Read::Own(verb, arguments))) =
            &schedule.steps[0].action
        else {
            panic!("{step}")
        };
        let table = Table::default().with(changes);
        assert!(StoreModel.agrees(
            &table,
            *verb,
            arguments,
            &StoreModel.expected(&table, *verb, arguments)
        ));
        StoreModel.agrees(&table, *verb, arguments, answer)
    }

    #[test]
    fn search_matches_whole_words_in_any_case() {
        let table = [
            put("b", "bravo two", [0.0; 2]),
            put("a", "alpha", [0.0; 2]),
            put("c", "Two-step", [0.0; 2]),
        ];
        assert!(is_right(&table, "search two", &rows(&[("c", "Two-step"), ("b", "bravo two")])));
        assert!(is_right(&table, "search tw", &rows(&[])));
        assert!(
            is_right(&table, "list", &Answer::Count(3))
                && !is_right(&table, "list", &Answer::Count(2))
        );
    }

    #[test]
    fn pages_follow_insertion_order_which_only_a_delete_resets() {
        // The letters 'c', 'f', 'i' and 'l' are multiples of three; 'd' and 'e' are not.
        let row = |id, text| put(id, text, [1.0, 0.0]);
        let table = [
            row("z", "c"),
            row("y", "f"),
            row("off", "dd"),
            row("x", "de"),
            row("z", "i"),
            Change::Delete("y".into()),
            row("y", "l"),
        ];
        assert!(is_right(&table, "page shelf 0 skip 0 take 2", &rows(&[("z", "i"), ("x", "de")])));
        assert!(is_right(&table, "page shelf 0 skip 1 take 9", &rows(&[("x", "de"), ("y", "l")])));
        assert!(!is_right(&table, "page shelf 0 skip 1 take 9", &rows(&[("y", "l"), ("x", "de")])));
    }

    #[test]
    fn rank_answers_each_vector_from_one_shelf() {
        let table = [put("a", "c", [1.0, 0.0]), put("b", "d", [0.0, 1.0])];
        let [far, near] = [1.0, 0.0].map(|distance| vec![Found::new("b", "d").at(distance)]);
        let right = |lists| is_right(&table, "rank shelf 1 [1, 0] [0, 1] 2", &Answer::Lists(lists));
        assert!(right(vec![far.clone(), near.clone()]));
        assert!(!right(vec![near, far.clone()]) && !right(vec![far]));
    }
}

//! Reads that belong to one backend. The format knows their shape, and only that backend their meaning.

use super::parse::MAX_ROWS;
use super::tokens::{Parsed, Tokens};
use staleproof_model::{Argument, Read, Verb};
use staleproof_scenarios::vocabulary::{OWN_READS, Slot};

pub fn verbs() -> impl Iterator<Item = Verb> {
    OWN_READS.iter().enumerate().map(|(place, read)| Verb(place, read.verb))
}

pub(super) fn parse(verb: Verb, tokens: &mut Tokens) -> Parsed<Read> {
    let mut arguments = Vec::new();
    for slot in OWN_READS[verb.0].slots {
        arguments.push(match slot {
            Slot::Keyword(word) => Argument::Word(tokens.one_of("the next word", &[word])?.into()),
            Slot::Number(highest) => Argument::Number(tokens.number(0..=*highest)?),
            Slot::Count if tokens.at_number() => Argument::Number(tokens.number(1..=MAX_ROWS)?),
            Slot::Count => Argument::Number(1),
            Slot::Word => Argument::Word(tokens.text("a word")?),
            Slot::Vectors => Argument::Vector(tokens.vector()?),
        });
        while matches!(slot, Slot::Vectors) && tokens.at("[") {
            arguments.push(Argument::Vector(tokens.vector()?));
        }
    }
    Ok(Read::Own(verb, arguments))
}

pub(super) fn broad(verb: Verb) -> Read {
    let parsed = parse(verb, &mut Tokens::new(OWN_READS[verb.0].broad, 1));
    parsed.ok().expect("the vocabulary is tested")
}

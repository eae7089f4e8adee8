//! A cursor over one line of a scenario.

use crate::schedule::{ends_word, is_word};
use crate::text::{excerpt, suggest};
use std::fmt;
use std::ops::RangeInclusive;
use strum::VariantArray;

const MAX_VECTOR: usize = 8192;

pub struct Mistake {
    line: usize,
    column: usize,
    text: String,
    problem: String,
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.line, self.column, self.problem)?;
        if self.column <= 100 {
            let text = excerpt(&self.text.replace('\t', " "), 120);
            write!(f, "\n  {text}\n  {:>width$}", "^", width = self.column)?;
        }
        Ok(())
    }
}

pub type Parsed<T> = Result<T, Mistake>;

pub struct Tokens<'a> {
    line: &'a str,
    number: usize,
    /// Never starts with a space.
    rest: &'a str,
}

impl<'a> Tokens<'a> {
    pub fn new(line: &'a str, number: usize) -> Self {
        Tokens { line, number, rest: line.trim_start() }
    }

    pub fn mistake(&self, problem: impl Into<String>) -> Mistake {
        let column = self.line[..self.line.len() - self.rest.len()].chars().count() + 1;
        Mistake { line: self.number, column, text: self.line.into(), problem: problem.into() }
    }

    fn advance(&mut self, bytes: usize) {
        self.rest = self.rest[bytes..].trim_start();
    }

    pub fn at_end(&self) -> bool {
        self.rest.is_empty() || self.rest.starts_with('#')
    }

    pub fn at(&self, symbol: &str) -> bool {
        self.rest.starts_with(symbol)
    }

    pub fn peek(&self) -> &'a str {
        self.rest.split(ends_word).next().unwrap_or_default()
    }

    pub fn symbol(&mut self, symbol: &str) -> bool {
        self.at(symbol).then(|| self.advance(symbol.len())).is_some()
    }

    pub fn keyword(&mut self, keyword: &str) -> bool {
        self.peek().eq_ignore_ascii_case(keyword).then(|| self.advance(keyword.len())).is_some()
    }

    /// The mistake of finding something else where one of `choices` belongs.
    pub fn unknown(&self, what: &str, choices: &[&str]) -> Mistake {
        self.mistake(match self.peek() {
            "" => format!("{what} belongs here; choose from {}", choices.join(", ")),
            word => format!("`{}` is not {what}; {}", excerpt(word, 40), suggest(word, choices)),
        })
    }

    pub fn choice<T: Copy>(&mut self, what: &str, choices: &[(T, &str)]) -> Parsed<T> {
        let chosen = choices.iter().find(|(_, name)| self.keyword(name));
        chosen.map(|(value, _)| *value).ok_or_else(|| {
            self.unknown(what, &choices.iter().map(|(_, name)| *name).collect::<Vec<_>>())
        })
    }

    pub fn variant<T>(&mut self, what: &str) -> Parsed<T>
    where
        T: VariantArray + Copy + Into<&'static str>,
    {
        let choices: Vec<_> = T::VARIANTS.iter().map(|it| (*it, (*it).into())).collect();
        self.choice(what, &choices)
    }

    pub fn one_of(&mut self, what: &str, choices: &[&'static str]) -> Parsed<&'static str> {
        let chosen = choices.iter().find(|name| self.keyword(name));
        chosen.copied().ok_or_else(|| self.unknown(what, choices))
    }

    pub fn at_number(&self) -> bool {
        self.rest.starts_with(|letter: char| letter.is_ascii_digit())
    }

    pub fn number(&mut self, range: RangeInclusive<usize>) -> Parsed<usize> {
        let number = self.peek().parse().ok().filter(|number| range.contains(number));
        let (low, high) = range.into_inner();
        let number = number.ok_or_else(|| {
            self.mistake(format!("write a whole number from {low} to {high} here"))
        })?;
        self.advance(self.peek().len());
        Ok(number)
    }

    /// A bare word, or a string with JSON's escapes.
    pub fn text(&mut self, what: &str) -> Parsed<String> {
        if !self.at("\"") {
            let word = self.peek();
            if !is_word(word) {
                return Err(
                    self.mistake(format!("write {what} here, as a word or in \"straight quotes\""))
                );
            }
            self.advance(word.len());
            return Ok(word.into());
        }
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
        let text = strings.next().and_then(Result::ok).filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| {
            self.mistake(r#"this text is not closed, or holds a bad escape; write \" for a quote and \\ for a backslash"#)
        })?;
        self.advance(strings.byte_offset());
        Ok(text)
    }

    pub fn vector(&mut self) -> Parsed<Vec<f32>> {
        let wrong =
            |tokens: &Self| tokens.mistake("write a vector of finite numbers, such as [0, 1]");
        if !self.symbol("[") {
            return Err(wrong(self));
        }
        let mut numbers = Vec::new();
        while numbers.is_empty() || !self.symbol("]") {
            let number = self.peek().parse::<f32>().ok().filter(|number| number.is_finite());
            numbers.push(number.ok_or_else(|| wrong(self))?);
            if numbers.len() > MAX_VECTOR {
                let limit = format!("this vector is longer than the limit of {MAX_VECTOR} numbers");
                return Err(self.mistake(limit));
            }
            self.advance(self.peek().len());
            self.symbol(",");
        }
        Ok(numbers)
    }
}

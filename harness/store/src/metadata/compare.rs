//! Equality and order of metadata values, by Python's rules.

use super::{Exact, Number};
use std::cmp::Ordering;

impl Exact {
    pub fn equals(&self, other: &Exact) -> bool {
        match (self, other) {
            (Exact::Null, Exact::Null) => true,
            (Exact::Object(left), Exact::Object(right)) => {
                left.keys().eq(right.keys())
                    && left.values().zip(right.values()).all(|(left, right)| left.equals(right))
            }
            (Exact::List(left), Exact::List(right)) => {
                left.len() == right.len() && first_difference(left, right).is_none()
            }
            _ => self.order(other) == Some(Ordering::Equal),
        }
    }

    /// Booleans count as 0 and 1. Null, objects and values of different types have no order.
    pub fn order(&self, other: &Exact) -> Option<Ordering> {
        match (self, other) {
            (Exact::Text(left), Exact::Text(right)) => Some(left.cmp(right)),
            (Exact::List(left), Exact::List(right)) => match first_difference(left, right) {
                Some((left, right)) => left.order(right),
                None => Some(left.len().cmp(&right.len())),
            },
            _ => self.number()?.order(&other.number()?),
        }
    }

    fn number(&self) -> Option<Number> {
        match self {
            Exact::Number(number) => Some(number.clone()),
            Exact::Bool(truth) => Some(Number::from(*truth)),
            _ => None,
        }
    }
}

fn first_difference<'a>(left: &'a [Exact], right: &'a [Exact]) -> Option<(&'a Exact, &'a Exact)> {
    left.iter().zip(right).find(|(left, right)| !left.equals(right))
}

//! What must hold of a whole history, one file each. Answers and errors are judged by the oracle.

use crate::{Expectations, History, Rules, Violation};

type Check = fn(&History, &Rules, &mut dyn Expectations) -> Vec<Violation>;

macro_rules! invariants {
    ($($name:ident),* $(,)?) => {
        $(mod $name;)*
        pub(crate) const INVARIANTS: &[Check] = &[$($name::check),*];
    };
}

invariants![side_effect, obstruction, lost_write, sql, integrity];

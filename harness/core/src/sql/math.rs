//! SQLite's math functions, which most builds have and the bundled one leaves out. A compiler flag
//! would reach only builds made in this checkout.

use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, Result};

type Unary = (&'static str, fn(f64) -> f64);
type Binary = (&'static str, fn(f64, f64) -> f64);

/// These return an integer as it is.
const ROUNDING: [Unary; 4] =
    [("ceil", f64::ceil), ("ceiling", f64::ceil), ("floor", f64::floor), ("trunc", f64::trunc)];
const UNARY: [Unary; 20] = [
    ("acos", f64::acos),
    ("acosh", f64::acosh),
    ("asin", f64::asin),
    ("asinh", f64::asinh),
    ("atan", f64::atan),
    ("atanh", f64::atanh),
    ("cos", f64::cos),
    ("cosh", f64::cosh),
    ("degrees", f64::to_degrees),
    ("exp", f64::exp),
    ("ln", |x| positive(x).ln()),
    ("log", |x| positive(x).log10()),
    ("log10", |x| positive(x).log10()),
    ("log2", |x| positive(x).log2()),
    ("radians", f64::to_radians),
    ("sin", f64::sin),
    ("sinh", f64::sinh),
    ("sqrt", f64::sqrt),
    ("tan", f64::tan),
    ("tanh", f64::tanh),
];
const BINARY: [Binary; 5] = [
    ("atan2", f64::atan2),
    ("log", |base, x| positive(x).ln() / positive(base.ln())),
    ("mod", |x, y| x % y),
    ("pow", f64::powf),
    ("power", f64::powf),
];

/// SQLite turns NaN into NULL.
fn positive(x: f64) -> f64 {
    if x > 0.0 { x } else { f64::NAN }
}

fn number(call: &Context, index: usize) -> Option<f64> {
    match call.get_raw(index) {
        ValueRef::Integer(whole) => Some(whole as f64),
        ValueRef::Real(real) => Some(real),
        text => text.as_str().ok()?.trim().parse().ok().filter(|x: &f64| x.is_finite()),
    }
}

pub fn register(connection: &Connection) -> Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8
        | FunctionFlags::SQLITE_DETERMINISTIC
        | FunctionFlags::SQLITE_INNOCUOUS;
    for (name, round) in ROUNDING {
        connection.create_scalar_function(name, 1, flags, move |call| {
            Ok(match call.get_raw(0) {
                ValueRef::Integer(whole) => Value::Integer(whole),
                _ => number(call, 0).map(round).into(),
            })
        })?;
    }
    for (name, apply) in UNARY {
        connection
            .create_scalar_function(name, 1, flags, move |call| Ok(number(call, 0).map(apply)))?;
    }
    for (name, apply) in BINARY {
        connection.create_scalar_function(name, 2, flags, move |call| {
            Ok(number(call, 0).zip(number(call, 1)).map(|(x, y)| apply(x, y)))
        })?;
    }
    connection.create_scalar_function("pi", 0, flags, |_| Ok(std::f64::consts::PI))
}

#[cfg(test)]
mod tests {
    #[test]
    fn results_and_nulls_are_those_that_sqlite_documents() {
        let connection = rusqlite::Connection::open_in_memory().unwrap();
        super::register(&connection).unwrap();
        let sql =
            "SELECT json_array(floor(-1.5), ceil(3), sqrt('16'), pow(2, 10), log(100), log(2, 64),
                                     mod(7, 4), sqrt(-1), ln(0), sin('x'), round(pi(), 2))";
        let all: String = connection.query_row(sql, [], |row| row.get(0)).unwrap();
        assert_eq!(all, "[-2.0,3,4.0,1024.0,2.0,6.0,3.0,null,null,null,3.14]");
    }
}

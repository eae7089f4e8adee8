//! A staleproof adapter. Make `answer` call your application's outermost read API.

use rusqlite::{Connection, ErrorCode, OpenFlags, Params};
use serde_json::{json, Value};

fn rows(db: &Connection, filter: &str, params: impl Params) -> rusqlite::Result<Value> {
    let mut statement = db.prepare(&format!("SELECT id, body FROM notes {filter}"))?;
    let rows = statement.query_map(params, |row| {
        Ok(json!({ "id": row.get::<_, String>(0)?, "text": row.get::<_, String>(1)? }))
    })?;
    rows.collect()
}

fn answer(reader: &mut Option<Connection>, request: &Value) -> rusqlite::Result<Value> {
    match (request["op"].as_str(), &*reader) {
        (Some("open"), _) => {
            let path = request["path"].as_str().unwrap_or_default();
            *reader = Some(Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?);
        }
        (Some("count"), Some(db)) => {
            let sql = "SELECT count(*) FROM notes";
            return db.query_row(sql, [], |row| row.get::<_, i64>(0).map(Value::from));
        }
        (Some("get"), Some(db)) => {
            let filter = "WHERE id IN (SELECT value FROM json_each(?))";
            return rows(db, filter, [request["ids"].to_string()]);
        }
        (Some("scan"), Some(db)) => return rows(db, "", []),
        _ => *reader = None,
    }
    Ok(Value::Null)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut reader = None;
    for line in std::io::stdin().lines() {
        let reply = match answer(&mut reader, &serde_json::from_str(&line?)?) {
            Ok(value) => json!({ "ok": value }),
            Err(error) => {
                let kind = match error.sqlite_error_code() {
                    Some(ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed) => "busy",
                    _ => "other",
                };
                json!({ "error": kind, "message": error.to_string() })
            }
        };
        println!("{reply}");
    }
    Ok(())
}

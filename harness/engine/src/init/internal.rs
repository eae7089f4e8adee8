//! Tables that belong to a migration tool or a framework, and not to the application. A made-up row
//! there is a state that the program never meets.

use regex::Regex;
use std::sync::LazyLock;

static LEDGER: LazyLock<Regex> = LazyLock::new(|| {
    let names = [
        r"migrat(ions?|e)_?(history|lock|log|versions?|state)?$",
        r"(schema|db|alembic)_?(versions?|history|info|revisions)",
        r"^_*(databasechangelog|sequelizemeta|aerich$|yoyo_)",
    ];
    Regex::new(&format!("(?i){}", names.join("|"))).expect("a valid pattern")
});
static FRAMEWORK: LazyLock<Regex> = LazyLock::new(|| {
    let names = [
        r"^django_(content_type|admin_log|session|site)$",
        r"^auth_permission$",
        r"^(ar_internal|android|typeorm)_metadata$",
        r"^_(litestream|cf|prisma|sqlx)_",
        r"^(spatial_ref_sys|geometry_columns|room_master_table)",
    ];
    Regex::new(&format!("(?i){}", names.join("|"))).expect("a valid pattern")
});

/// Why no draft writes to the table with this name, if none does.
pub fn reason(table: &str, virtual_tables: &[&str]) -> Option<&'static str> {
    // SQLite marks a module's own tables only if it knows the module.
    let is_shadow =
        |owner: &&str| table.strip_prefix(owner).is_some_and(|rest| rest.starts_with('_'));
    if LEDGER.is_match(table) {
        Some("it records migrations")
    } else if FRAMEWORK.is_match(table) {
        Some("it is a framework's own")
    } else if virtual_tables.iter().any(is_shadow) {
        Some("it belongs to a virtual table whose module the harness lacks")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::reason;

    #[test]
    fn ledgers_and_internal_tables_are_told_from_the_applications() {
        let internal = "django_migrations schema_migrations alembic_version __EFMigrationsHistory goose_db_version \
            flyway_schema_history knex_migrations_lock SequelizeMeta migratehistory django_content_type vectors_chunks";
        for table in internal.split_whitespace() {
            assert!(reason(table, &["vectors"]).is_some(), "{table}");
        }
        for table in ["auth_user", "versions", "migration_routes", "sessions", "vectorsets"] {
            assert_eq!(reason(table, &["vectors"]), None, "{table}");
        }
    }
}

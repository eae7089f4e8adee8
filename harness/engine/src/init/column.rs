//! One column of an existing table.

pub struct Column {
    pub name: String,
    /// In upper case.
    pub declared_type: String,
    pub not_null: bool,
    pub default: Option<String>,
    /// Its place in the primary key from 1, or 0.
    pub key_place: u32,
    /// Whether it is part of any unique index or key.
    pub unique: bool,
    /// A value that it holds now, as an SQL literal. It must not go into a draft.
    pub sample: Option<String>,
    /// If it has only a few values, such as a status, those as SQL literals.
    pub labels: Vec<String>,
    /// Those come from the schema or are only 0 and 1, so a draft may spell them out.
    pub labels_are_public: bool,
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn is_flag(literal: &str) -> bool {
    literal == "0" || literal == "1"
}

impl Column {
    pub fn quoted(&self) -> String {
        quoted(&self.name)
    }

    /// Many schemas declare no foreign keys.
    pub fn is_named_as_key(&self) -> bool {
        self.name.to_lowercase().ends_with("_id")
            || self.name.ends_with("Id")
            || self.name.ends_with("ID")
    }

    pub fn is_named_as_time(&self) -> bool {
        self.name.to_lowercase().ends_with("_at") || self.name.ends_with("At")
    }

    /// A number that measures something, as opposed to one that names or marks it.
    pub fn is_amount(&self) -> bool {
        let is_flag = self.type_has(&["BOOL"])
            || (!self.labels.is_empty() && self.labels.iter().all(|it| is_flag(it)));
        !is_flag
            && !self.is_named_as_key()
            && self.sample.as_ref().is_some_and(|it| it.parse::<f64>().is_ok())
    }

    pub fn type_has(&self, parts: &[&str]) -> bool {
        parts.iter().any(|part| self.declared_type.contains(part))
    }

    pub fn holds_dates(&self) -> bool {
        self.sample
            .as_ref()
            .is_some_and(|it| it.get(5..6) == Some("-") && it.get(8..9) == Some("-"))
    }

    pub fn holds_text(&self) -> bool {
        self.type_has(&["CHAR", "CLOB", "TEXT", "STRING", "UUID"])
            || self
                .sample
                .as_ref()
                .map_or(self.declared_type.is_empty(), |sample| sample.starts_with('\''))
    }

    /// A program is likely to parse dates and JSON, so those keep a value of their own kind.
    pub fn is_parsed(&self) -> bool {
        self.type_has(&["DATE", "TIME", "JSON"])
            || self.sample.as_ref().is_some_and(|sample| {
                sample.starts_with("'{")
                    || sample.starts_with("'[")
                    || sample.get(5..6) == Some("-")
            })
            || self
                .default
                .as_ref()
                .is_some_and(|default| default.contains("CURRENT_") || default.contains("'now'"))
    }
}

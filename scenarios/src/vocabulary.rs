//! The words that the scenario format reserves for backends with reads or facts of their own.
//! A scenario is parsed before its backend is known, so they are listed here as data.

/// One part of a read's arguments.
pub enum Slot {
    Keyword(&'static str),
    /// From 0 up to this.
    Number(usize),
    /// From 1, and 1 if left out.
    Count,
    Word,
    /// One or more.
    Vectors,
}

pub struct OwnRead {
    pub verb: &'static str,
    pub slots: &'static [Slot],
    /// The arguments with which it depends on as much of the database as it can.
    pub broad: &'static str,
}

const ROWS: Slot = Slot::Number(100_000);
const SHELF: Slot = Slot::Number(2);

pub const OWN_READS: [OwnRead; 4] = [
    OwnRead {
        verb: "page",
        slots: &[
            Slot::Keyword("shelf"),
            SHELF,
            Slot::Keyword("skip"),
            ROWS,
            Slot::Keyword("take"),
            ROWS,
        ],
        broad: "shelf 1 skip 0 take 20",
    },
    OwnRead {
        verb: "rank",
        slots: &[Slot::Keyword("shelf"), SHELF, Slot::Vectors, Slot::Count],
        broad: "shelf 0 [0, 1] [1, 0] 3",
    },
    OwnRead { verb: "search", slots: &[Slot::Word], broad: "av001" },
    OwnRead { verb: "list", slots: &[], broad: "" },
];

/// What an `inspect` step can show.
pub const OWN_FACTS: [&str; 14] = [
    "mode",
    "handle",
    "matrix",
    "device",
    "inode",
    "size",
    "mtime",
    "ctime",
    "schema_version",
    "page_count",
    "freelist_count",
    "user_version",
    "application_id",
    "generation",
];

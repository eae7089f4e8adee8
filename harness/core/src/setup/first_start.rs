use crate::image::Image;
use crate::schedule::Action;
use std::time::Duration;

/// How a program makes its database, or migrates an old one.
pub struct FirstStart {
    /// The database before that.
    pub image: Image,
    /// The steps that run it to its end.
    pub steps: Vec<Action>,
    /// Nothing is left for a first request to do.
    pub ends_with_open: bool,
    pub duration: Duration,
    /// The tables that held rows, and whose definitions it changes.
    pub altered_tables: Vec<String>,
    /// Every other case starts from the database that it leaves.
    pub is_in_base: bool,
}

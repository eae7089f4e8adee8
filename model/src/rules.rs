/// The parts of a backend's contract that change what counts as wrong.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub creates_sidecars: bool,
    /// Whether a peer's step inside a call excuses `busy` when no lock was refused.
    pub peers_excuse_busy: bool,
    /// Whether the reader may checkpoint, recover and remove sidecars.
    pub checkpoints: bool,
    /// Whether it may also commit.
    pub commits: bool,
    /// Whether it must read a database that only a writer could otherwise repair.
    pub recovers: bool,
    /// Whether a call may fail as busy only after it has waited.
    pub waits: bool,
}

use clap::{Args, Parser, Subcommand, ValueEnum};
use std::path::PathBuf;
use std::time::Duration;

const DEFAULT_OUT: &str = "staleproof-out";
const EXAMPLES: &str = "\
Examples:
  staleproof record -- node server.js       write a backend from your use of a web server
  staleproof init -- todo list              write one for a command
  staleproof check                          the gate for CI
  staleproof check --backend planted:always-immutable
  staleproof fuzz --time 10m
  staleproof replay staleproof-out/findings/stale-count.scenario

Exit status: 0 pass, 1 a new finding, 2 bad usage or file, 3 inconclusive, 70 a bug in staleproof";

/// Finds stale and torn reads, lost updates, locking errors and broken migrations in programs that use SQLite
#[derive(Parser)]
#[command(name = "staleproof", version, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// The CI gate: your scenarios, the essentials, then further cases
    #[command(
        after_help = "Examples:\n  staleproof check\n  staleproof check --time 60s --require all\n  staleproof check --shard 2/3 --out shard-2"
    )]
    Check(Exploring),
    /// Run scenario files or folders; with no path, the built-in suite
    #[command(after_help = "Example:\n  staleproof run staleproof-scenarios")]
    Run {
        paths: Vec<PathBuf>,
        #[command(flatten)]
        options: Exploring,
    },
    /// Run generated schedules
    #[command(after_help = "Example:\n  staleproof fuzz --seed 7 --cases 100000")]
    Fuzz(Exploring),
    /// Preempt each call at each of its pause points
    #[command(after_help = "Example:\n  staleproof sweep --preemptions 2 --time 10m")]
    Sweep(Exploring),
    /// Run one schedule and show its full trace
    #[command(
        after_help = "Examples:\n  staleproof replay staleproof-out/findings/stale-count.scenario\n  staleproof replay --seed 7 --case 123"
    )]
    Replay(Replaying),
    /// Copy findings into your scenario folder, which `check` runs first
    #[command(
        after_help = "Examples:\n  staleproof adopt staleproof-out/findings/stale-count.scenario\n  staleproof adopt --cause 1 --accept \"fix is planned\""
    )]
    Adopt {
        #[arg(required_unless_present = "cause", conflicts_with = "cause")]
        files: Vec<PathBuf>,
        /// Adopt every finding of the last run's cause with this number
        #[arg(long, value_name = "N")]
        cause: Option<usize>,
        /// Where that run wrote its results
        #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
        out: PathBuf,
        /// Let the gate pass despite these findings, for this reason
        #[arg(long, value_name = "REASON")]
        accept: Option<String>,
        #[command(flatten)]
        backend: BackendChoice,
    },
    /// Save the traces of your scenarios as snapshots, or review how they have changed
    #[command(after_help = "Examples:\n  staleproof pin\n  staleproof pin --accept")]
    Pin {
        paths: Vec<PathBuf>,
        /// Overwrite the snapshots that differ
        #[arg(long)]
        accept: bool,
        #[command(flatten)]
        backend: BackendChoice,
    },
    /// Write a backend into this folder
    #[command(
        after_help = "Examples:\n  staleproof init --write 'todo add {text}' -- todo list\n  staleproof init --http /notes -- python3 app.py\n  staleproof init --mcp -- node server.js\n  staleproof init node"
    )]
    Init(Scaffolding),
    /// Write a backend from the requests that you or your tests make of a web server
    #[command(
        after_help = "Examples:\n  staleproof record -- python3 manage.py runserver --noreload\n  staleproof record --tests 'npm test' -- node server.js"
    )]
    Record(Recording),
    /// Combine the result folders of all shards of a run
    #[command(after_help = "Example:\n  staleproof merge shard-1 shard-2 shard-3")]
    Merge {
        #[arg(required = true, value_name = "DIR")]
        folders: Vec<PathBuf>,
        /// Where to write the results
        #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
        out: PathBuf,
        /// Print the coverage tables and every note
        #[arg(long, short)]
        verbose: bool,
    },
    /// List the planted faults, simplest first
    Planted,
    /// Speak the reader protocol on behalf of a built-in backend
    Serve {
        #[command(flatten)]
        backend: BackendChoice,
    },
    /// Print a completion script
    #[command(after_help = "Example:\n  source <(staleproof completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct BackendChoice {
    /// `store`, `store:locked`, `planted:NAME`, `control:NAME` or a backend file
    /// [default: ./staleproof.toml]
    #[arg(long, value_name = "B")]
    pub backend: Option<String>,
    /// Your scenario folder [default: staleproof-scenarios, beside the backend file]
    #[arg(long, value_name = "DIR")]
    pub scenarios: Option<PathBuf>,
    /// Do not trace the reader, and so do without pauses inside calls and frozen times
    #[arg(long)]
    pub no_trace: bool,
    /// Start every process anew, and never rewind one that has started
    #[arg(long)]
    pub cold: bool,
    /// Show values from your own database, and not only their types and lengths
    #[arg(long)]
    pub show_values: bool,
}

#[derive(Args)]
pub struct Exploring {
    #[command(flatten)]
    pub backend: BackendChoice,
    /// [default: 1, but random for a `fuzz` that is not sharded]
    #[arg(long, value_name = "S")]
    pub seed: Option<u64>,
    /// How many cases the sweep and the fuzzer may each run; with 0, `check` runs only scenarios and essentials
    #[arg(long, value_name = "N")]
    pub cases: Option<u64>,
    /// A limit for the whole run, minimising included, such as 60s or 10m
    #[arg(long, value_parser = duration)]
    pub time: Option<Duration>,
    /// Parallel workers [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=512))]
    pub jobs: Option<u16>,
    /// This machine's part of the work, K from 1
    #[arg(long, value_name = "K/N", value_parser = shard, default_value = "1/1")]
    pub shard: (u64, u64),
    /// Where to write the results
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    pub out: PathBuf,
    /// How many preemptions the sweep puts into one case
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=5))]
    pub preemptions: u8,
    /// Situations that the run must reach to pass, or `all`
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub require: Vec<String>,
    /// Leave out the built-in scenarios
    #[arg(long)]
    pub no_builtin: bool,
    /// Print the coverage tables, every note, and findings as they arrive
    #[arg(long, short)]
    pub verbose: bool,
    /// Stop at the first failing case
    #[arg(long)]
    pub fail_fast: bool,
    /// Keep each finding's database files beside its scenario
    #[arg(long)]
    pub keep_files: bool,
}

#[derive(Args)]
pub struct Replaying {
    /// A scenario file
    #[arg(required_unless_present = "case", conflicts_with = "case")]
    pub file: Option<PathBuf>,
    /// The seed of a fuzzed case
    #[arg(long, value_name = "S")]
    pub seed: Option<u64>,
    /// The number of a fuzzed case
    #[arg(long, value_name = "I", requires = "seed")]
    pub case: Option<u64>,
    /// Also write results here
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub backend: BackendChoice,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Language {
    Python,
    Node,
    Rust,
}

#[derive(Args)]
pub struct Scaffolding {
    /// The language of an adapter, for when there is no COMMAND
    #[arg(default_value = "python", conflicts_with = "command")]
    pub language: Language,
    /// Which database to test [default: the one that COMMAND uses most]
    #[arg(long, value_name = "FILE", requires = "command")]
    pub db: Option<PathBuf>,
    /// One of the program's own commands that write, in which {n} and {text} work. May be repeated
    #[arg(long, value_name = "LINE", requires = "command", allow_hyphen_values = true)]
    pub write: Vec<String>,
    /// For a program that only reads: the table to write to [default: each that changes an answer]
    #[arg(long, requires = "command", conflicts_with = "write")]
    pub table: Option<String>,
    /// COMMAND is an HTTP server: a path to get from it. May be repeated
    #[arg(long, value_name = "PATH", requires = "command", conflicts_with = "mcp")]
    pub http: Vec<String>,
    /// A header for every request, as "Name: value". May be repeated
    #[arg(long, requires = "http")]
    pub header: Vec<String>,
    /// COMMAND is an MCP server: a tool that reads, as TOOL or TOOL=JSON [default: all that need no argument]
    #[arg(long, value_name = "TOOL", requires = "command", num_args = 0..)]
    pub mcp: Option<Vec<String>>,
    /// Show values from the database in messages, and not only their types and lengths
    #[arg(long)]
    pub show_values: bool,
    /// The command that reads or serves, as you usually type it
    #[arg(last = true)]
    pub command: Vec<String>,
}

#[derive(Args)]
pub struct Recording {
    /// Record while this shell command runs with the URL in STALEPROOF_URL [default: until Ctrl-C]
    #[arg(long, value_name = "LINE")]
    pub tests: Option<String>,
    /// The port of the URL [default: any that is free]
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    pub port: u16,
    /// Which database to test [default: the one that the requests write to most]
    #[arg(long, value_name = "FILE")]
    pub db: Option<PathBuf>,
    /// Show values from the database in messages, and not only their types and lengths
    #[arg(long)]
    pub show_values: bool,
    /// The command that starts the server, as you usually type it
    #[arg(last = true, required = true)]
    pub command: Vec<String>,
}

fn duration(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let time = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    let time = time.map_err(|error| error.to_string())?;
    if time.is_zero() || time > YEAR {
        Err("it must be above zero and under a year".into())
    } else {
        Ok(time)
    }
}

fn shard(text: &str) -> Result<(u64, u64), String> {
    let numbers =
        text.split_once('/').and_then(|(k, n)| k.parse::<u16>().ok().zip(n.parse::<u16>().ok()));
    let valid = numbers.filter(|(k, n)| (1..=*n).contains(k));
    valid
        .map(|(k, n)| (k.into(), n.into()))
        .ok_or("write K/N with K from 1 to N, such as 2/3".into())
}

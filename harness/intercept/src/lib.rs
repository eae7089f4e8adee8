//! Shows the file operations of a thread or a child process to an [`Observer`], which may hold
//! each one up for as long as it likes. This crate is internal to `staleproof`.
#![allow(unsafe_code)]

mod child;
mod clock;
mod doorbell;
mod guard;
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
mod network;
mod observer;
#[cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]
mod overlay;
mod pages;
mod ports;
mod process;
mod quiet;
mod shared;
mod shim;
mod strays;
mod supervisor;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod trace;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
#[path = "untraceable.rs"]
mod trace;
mod untraced;

pub use child::{Child, Launch, Pipes, Rewound};
pub use clock::{VirtualClock, Wait};
pub use guard::{Guard, is_database};
pub use network::{MovedPort, Network, Sockets, is_local};
pub use observer::{Effect, Event, Folder, LockStage, Observer, Op, Order, Role, Task};
pub use overlay::{Census, FoundDatabase, Overlay, PRIVATE_FOLDER};
pub use pages::pages;
pub use ports::{LOOPBACKS, Port};
pub use process::{Lock, current_core, obey_file_modes, pin_to_core, strongest_lock};
pub use quiet::Companions;
pub use shared::Refusal;
pub use shim::{install_shim, observe_thread, operate, thread_observer};
pub use strays::{OWNER, kill_strays};
pub use supervisor::Execution;
pub use trace::tracing_refusal;

//! Sessions by evidence.
//!
//! A site may remember what a client has asked. So a reply is stored with the *steps* that came before it,
//! and is a hit after the same steps. Other steps cost a download, whose reply is compared with the stored
//! one: that is the *evidence* by which a kind of step stops counting. A hit hands out a *stand-in* for the
//! site's session cookie, and before the client's next miss the cache *catches up* on what the site has not
//! seen. `docs/architecture.md` has the rules.

mod asks;
mod catch_up;
mod evidence;
mod held;
mod likeness;
mod names;
mod progress;
mod record;
mod replay;
mod saved;
mod state;
mod steps;
mod table;
mod ticket;
mod tokens;
mod visit;

pub use catch_up::{Candidates, CatchUp, CaughtUp};
pub(crate) use evidence::Contrast;
pub use evidence::Evidence;
pub use held::{is_opaque, withhold_sessions};
pub(crate) use likeness::reads_same;
pub use saved::Restored;
pub(crate) use steps::{Context, Repeats, Timing};
pub use table::Sessions;
pub use ticket::{Ticket, TokenSource};
pub(crate) use visit::is_asset;
pub use visit::{Caller, Exchange, Visit};

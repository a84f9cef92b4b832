//! Who is asking, as far as cookies tell.
//!
//! Keys cannot hold cookies by value, or no crawl with a session would ever replay; nor can they
//! leave them out. So each cookie gets a [`Label`] from the exchange that set it, and the label goes
//! into the key. Labels live in memory, and hits rebuild them. `docs/identity.md` has the rules.

mod caller;
mod labels;
mod replay;
mod rules;
mod signs;

pub use caller::{Caller, Cookie, Jar, JarId, Label};
pub use labels::{Labels, Visit};
pub use replay::{Replay, is_form_of, mark_form, note_exchange};
pub use rules::Exchange;
pub(crate) use signs::{is_form_token, is_ignored_cookie, is_preference};

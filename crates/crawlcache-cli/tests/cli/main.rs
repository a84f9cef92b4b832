//! Tests that run the real command against real and scripted sites on loopback.

mod bad_input;
mod changes;
mod commands;
mod cookies;
mod crawl;
#[cfg(unix)]
mod daily;
mod extract;
mod format;
mod limits;
mod llm;
mod manners;
mod origin;
mod price_watch;
#[cfg(unix)]
mod real_sites;
#[cfg(unix)]
mod render;
#[cfg(unix)]
mod settling;
mod siteone;
mod support;
#[cfg(unix)]
mod unix_faults;
mod whole;

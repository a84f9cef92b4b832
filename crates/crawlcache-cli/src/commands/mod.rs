//! One module for each command, or pair of them. Each returns the exit code.

pub(crate) mod changes;
pub(crate) mod crawl;
mod crawl_json;
pub(crate) mod demo;
mod demo_site;
pub(crate) mod explain;
pub(crate) mod extract;
pub(crate) mod get;
pub(crate) mod list;
pub(crate) mod proxy;
pub(crate) mod render;
pub(crate) mod selectors;
mod server;
pub(crate) mod stats;
pub(crate) mod transfer;
pub(crate) mod ui;
pub(crate) mod upkeep;

/// One thread is enough for the network; compression has its own.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

//! Crawls a site through a [`crawlcache::Cache`], renders its pages in a browser, and tells what changed.

pub mod changes;
mod crawler;
pub mod history;
pub mod render;

pub use crawler::*;

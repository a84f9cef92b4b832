//! Crawls a site through a [`crawlcache::Cache`], and renders its pages in a browser.

mod crawler;
pub mod render;

pub use crawler::*;

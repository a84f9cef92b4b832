//! Tests of the records of crawls. The command's tests cover crawling and rendering.

mod changes;
#[allow(dead_code)]
#[path = "../../../crawlcache/tests/engine/support.rs"]
mod world;

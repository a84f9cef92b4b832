//! Tests of learning and applying selectors, and of the sets in a cache.

mod doubts;
mod layouts;
mod learning;
mod selectors;
mod stored;
mod support;
mod values;
#[allow(dead_code)]
#[path = "../../../crawlcache/tests/engine/support.rs"]
mod world;

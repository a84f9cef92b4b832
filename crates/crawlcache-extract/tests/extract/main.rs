//! Tests of learning and applying selectors, and of the sets in a cache.

mod booleans;
mod declared;
mod doubts;
mod layouts;
mod learning;
mod nested;
mod selectors;
mod stored;
mod support;
mod values;
mod wording;
#[allow(dead_code)]
#[path = "../../../crawlcache/tests/engine/support.rs"]
mod world;

//! Tests of reading documents.

mod doubts;
mod layouts;
mod learning;
mod links;
mod selectors;
mod support;
mod tree;
mod values;

//! Tests of reading documents.

mod links;
mod tree;

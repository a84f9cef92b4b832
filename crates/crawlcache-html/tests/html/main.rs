//! Tests of reading documents.

mod embedded;
mod encodings;
mod links;
mod tree;

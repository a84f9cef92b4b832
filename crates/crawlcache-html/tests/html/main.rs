//! Tests of reading documents.

mod links;

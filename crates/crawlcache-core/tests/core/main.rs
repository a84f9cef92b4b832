//! Tests of keys, decisions and formats.

mod challenge;
mod coding;
mod key;
mod properties;
mod record;
mod settings;
mod soft_error;

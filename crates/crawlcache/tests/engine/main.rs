//! Tests of the engine, with a scripted origin and a clock of their own.

mod concurrency;
mod damage;
mod disk;
mod expiry;
mod explain;
mod pages;
mod poison;
mod replies;
mod search;
mod stores;
mod support;
mod twins;

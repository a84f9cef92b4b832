//! What a transfer moved, and what it left behind.

use std::collections::BTreeMap;
use std::fmt::Display;

use crawlcache_core::Refusal;

/// Why a record was left behind.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Skip {
    /// It is cut short, malformed, or unlike its checksum.
    Damaged,
    /// The source does not show whether it was fetched with credentials.
    UnknownCaller,
    /// The source does not show which request it answers.
    UnknownRequest,
    /// The source lacks its body, or holds a changed one.
    NoBody,
    /// It is a redirect that an export took a cookie or a secret out of.
    Redacted,
    /// It is not the site's own HTTP reply.
    NotHttp,
    /// Its method is not cached.
    Method,
    /// It is dated in the future.
    Future,
    /// It belongs to an identity.
    Private,
    /// It would not be stored if it were fetched now.
    Refused(Refusal),
}

impl Skip {
    /// The stable name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Damaged => "damaged",
            Self::UnknownCaller => "unknown-caller",
            Self::UnknownRequest => "unknown-request",
            Self::NoBody => "no-body",
            Self::Redacted => "redacted",
            Self::NotHttp => "not-http",
            Self::Method => "method",
            Self::Future => "future",
            Self::Private => "private",
            Self::Refused(refusal) => refusal.name(),
        }
    }

    pub(crate) fn because(self, detail: impl Display) -> Fault {
        Fault { skip: self, detail: detail.to_string() }
    }
}

/// A [`Skip`], with its particulars.
#[derive(Debug)]
pub(crate) struct Fault {
    pub(crate) skip: Skip,
    pub(crate) detail: String,
}

pub(crate) fn damaged(detail: impl Display) -> Fault {
    Skip::Damaged.because(detail)
}

pub(crate) fn too_large() -> Fault {
    Skip::Refused(Refusal::TooLarge).because("it is over the body limit")
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::UnexpectedEof => damaged("it is cut short"),
            _ => damaged(error),
        }
    }
}

/// The records that were left behind for one reason.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Skipped {
    /// How many.
    pub count: u64,
    /// Where the first one is, and what is wrong with it.
    pub first: String,
}

/// The outcome of an import, an export or a copy.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Report {
    /// Records that were written.
    pub moved: u64,
    /// Records that the destination had already, in a copy at least as new.
    pub present: u64,
    /// The rest, by reason.
    pub skipped: BTreeMap<Skip, Skipped>,
}

impl Report {
    pub(crate) fn skip(&mut self, place: impl Display, Fault { skip, detail }: Fault) {
        let first = || Skipped { count: 0, first: format!("{place}: {detail:.200}") };
        self.skipped.entry(skip).or_insert_with(first).count += 1;
    }
}

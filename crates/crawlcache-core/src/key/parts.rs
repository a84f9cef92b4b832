use std::collections::BTreeMap;

use crate::identity::{self, Caller, Cookie, Label};
use crate::secrets::Echoes;
use crate::{Address, Digest, KeyPart};

/// Gathers the parts of one key. Parts of one name keep their order; names are sorted.
#[derive(Default)]
pub(super) struct Parts {
    values: BTreeMap<String, String>,
    pub(super) marks: Vec<Digest>,
    pub(super) echoes: Echoes,
}

impl Parts {
    pub(super) fn add(&mut self, name: String, value: &str) {
        self.values
            .entry(name)
            .and_modify(|all| *all += &format!(", {value}"))
            .or_insert_with(|| value.into());
    }

    pub(super) fn add_digest(&mut self, name: String, digest: Digest) {
        self.add(name, &format!("#{digest}"));
    }

    pub(super) fn add_secret(&mut self, name: String, secret: &[u8], digest: Digest) {
        self.marks.push(digest);
        self.echoes.add(&name, secret);
        self.add_digest(name, digest);
    }

    /// Followers come last, since they add nothing to a request that shows whom they follow.
    pub(super) fn add_cookies(&mut self, caller: &Caller) {
        // A cookie that is set without a path piles up, once for each folder.
        let is_repeat = |index: usize, cookie: &Cookie| {
            cookie.label != Label::Value
                && caller.cookies[..index]
                    .iter()
                    .any(|each| (&each.name, &each.label) == (&cookie.name, &cookie.label))
        };
        let cookies =
            || caller.cookies.iter().enumerate().filter(|(index, cookie)| !is_repeat(*index, cookie));
        for (_, cookie) in cookies() {
            let name = || format!("cookie {}", cookie.name);
            match cookie.label {
                Label::Value if identity::is_preference(&cookie.name) => {
                    self.add_digest(name(), Digest::of(&cookie.value))
                }
                Label::Value => self.add_secret(name(), &cookie.value, Digest::of(&cookie.value)),
                Label::Successor(digest) | Label::Login(digest) => {
                    self.add_secret(name(), &cookie.value, digest)
                }
                Label::Anonymous | Label::Follower(_) | Label::Visitor(_) => {}
            }
        }
        let shown = self.marks.len();
        for (_, cookie) in cookies() {
            if let Label::Follower(marks) | Label::Visitor(marks) = &cookie.label
                && !marks.iter().all(|mark| self.marks[..shown].contains(mark))
            {
                self.add_digest(format!("cookie {}", cookie.name), Digest::of_fields(marks.iter()));
                self.marks.extend(marks.iter());
            }
        }
    }

    pub(super) fn finish(mut self, method: &str, url: String) -> Address {
        self.marks.sort_unstable();
        self.marks.dedup();
        let parts = self.values.into_iter().map(|(name, value)| KeyPart { name, value }).collect();
        Address {
            private: !self.marks.is_empty(),
            marks: self.marks,
            echoes: self.echoes,
            ..Address::new(method, url, parts)
        }
    }
}

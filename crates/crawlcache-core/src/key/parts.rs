use std::collections::BTreeMap;

use crate::secrets::Echoes;
use crate::{Address, Digest, KeyPart};

/// What a session adds to a key.
pub(crate) struct KeyedSession<'a> {
    /// The name, value and digest of each cookie that is not among its steps.
    pub(crate) cookies: Vec<(&'a str, &'a [u8], Digest)>,
    pub(crate) login: Option<Digest>,
    pub(crate) credentials: &'a [Digest],
}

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

    /// This comes last, since a session's credentials add nothing to a request that shows them.
    pub(super) fn add_session(&mut self, caller: &KeyedSession<'_>) {
        let is_shown =
            |digest: &&Digest| self.values.values().any(|it| Digest::of(it.as_bytes()) == **digest);
        let hidden: Vec<Digest> = caller.credentials.iter().filter(|it| !is_shown(it)).copied().collect();
        for (name, digest) in
            hidden.into_iter().map(|it| ("credentials", it)).chain(caller.login.map(|it| ("login", it)))
        {
            self.add_secret(name.into(), &[], digest);
        }
        for &(name, value, digest) in &caller.cookies {
            self.add_secret(format!("cookie {name}"), value, digest);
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

//! Sessions outlast their process, since a cookie jar may be saved and loaded again.

use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::state::{History, Replayed, Session};
use super::steps::{Id, id, mix};
use super::table::{Owner, Sessions, site_of};
use super::visit::Caller;
use crate::{Address, Entry, Head, Headers, Jar, Key, KeyPart, Layer, Request, secrets};

/// A session is saved under each of this many of its cookies.
const MOST_NAMES: usize = 4;

/// The order of the fields is part of the format.
#[derive(Serialize, Deserialize)]
struct Saved {
    history: History,
    trace: Id,
    /// The key, status and kind of each hit that the site has not seen.
    unsent: Vec<(Key, u16, Option<Id>)>,
}

/// A session as it was read from the store.
#[derive(Debug)]
pub struct Restored(Session);

fn address(cookie: Id) -> Address {
    Address::new(
        "",
        "session:".into(),
        vec![KeyPart { name: "cookie".into(), value: format!("#{cookie:016x}") }],
    )
}

fn cookie_ids(session: &Session) -> impl Iterator<Item = Id> {
    let tokens = session.history.cookies.iter().filter(|held| held.is_opaque);
    tokens.map(|held| mix([id([&session.site]), held.name, held.value]))
}

impl Restored {
    /// The session that one of these keys names, given a way to read entries.
    pub fn read(keys: &[Key], request: &Request, read: impl Fn(&Key) -> Option<Entry>) -> Option<Self> {
        let entry = keys.iter().find_map(&read)?;
        let Saved { history, trace, unsent } = postcard::from_bytes(&entry.body).ok()?;
        let again = |(key, status, kind): (Key, u16, Option<Id>)| {
            let record = read(&key)?.record;
            let url = record
                .url
                .parse()
                .ok()
                .filter(|_| record.method == "GET" && !record.url.contains(secrets::MASK))?;
            let is_loop = record.head.redirect_target(&url).as_ref() == Some(&url);
            let request = Arc::new(Request { url, ..request.without_body("GET") });
            Some(Replayed { request, key, status, is_loop, serial: 0, kind })
        };
        Some(Self(Session {
            jar: request.control.jar.number(),
            site: site_of(&request.url).into(),
            restored_from: Some(entry.record.key),
            unsent: unsent.into_iter().map(again).collect::<Option<_>>()?,
            history,
            trace,
            ..Session::default()
        }))
    }
}

impl Sessions {
    /// Where the sessions of those of a caller's cookies would be that this process has not met before.
    pub fn strangers(&mut self, caller: &Caller, jar: Jar) -> Vec<Key> {
        let mut keys = Vec::new();
        for cookie in
            caller.cookies.iter().filter(|it| it.is_opaque && it.keyed_as.is_some() && jar != Jar::None)
        {
            if keys.len() < MOST_NAMES && self.owners.peek(cookie.id).is_none() {
                self.owners.insert(cookie.id, Owner::Several);
                keys.push(address(cookie.id).key);
            }
        }
        keys
    }

    /// Goes on with a session of an earlier process.
    pub fn restore(&mut self, Restored(session): Restored, now: SystemTime) {
        let number = self.unique(now);
        cookie_ids(&session).for_each(|cookie| self.owners.insert(cookie, Owner::Session(number)));
        *self.session(number) = session;
    }

    /// Whether there is anything to [save](Self::save).
    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    /// The entries that save the sessions that were used last, unless they have been saved since.
    pub fn save(&mut self, now: SystemTime) -> Vec<Entry> {
        let mut entries = Vec::new();
        for session in std::mem::take(&mut self.unsaved).into_iter().filter_map(|it| self.sessions.peek(it)) {
            let unsent = session.unsent.iter().map(|hit| (hit.key, hit.status, hit.kind)).collect();
            let saved = Saved { history: session.history.clone(), trace: session.trace, unsent };
            let body = bytes::Bytes::from(postcard::to_stdvec(&saved).expect("it is plain data"));
            let is_own = |cookie: &Id| matches!(self.owners.peek(*cookie), Some(Owner::Session(_)));
            for cookie in cookie_ids(session).filter(is_own).take(MOST_NAMES) {
                let address = Address { private: true, ..address(cookie) };
                entries.push(Entry::new(
                    Layer::Session,
                    &address,
                    Head::new(200, Headers::default()),
                    body.clone(),
                    now,
                ));
            }
        }
        entries
    }
}

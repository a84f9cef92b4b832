//! Carries out the rules of identity: keeps the labels, and the claims that logins make in the store.

use std::sync::Arc;

use bytes::Bytes;
use crawlcache_core::identity::{self, Caller, Cookie, Exchange, Jar, Labels, Replay};
use crawlcache_core::{Address, Entry, Head, Headers, Key, KeyPart, Layer, Record, Request, cookies};

use crate::engine::Engine;
use crate::store::{Change, Read};
use crate::writer::Job;
use crate::{fork, lock};

/// How many of a client's last pages may be the form of its login, if it sends no `Referer`.
const FORM_CANDIDATES: usize = 4;

/// Who made a request, as things stood when it was looked up.
#[derive(Debug, Clone)]
pub(crate) struct Asker {
    caller: Caller,
    /// Before any `Vary` or gained cookie is added.
    pub(crate) address: Address,
    logins: u64,
}

/// A login has made the cookie its own.
const CLAIMED: &str = "cookie:";
/// The cookie was replayed to clients that cannot be told apart, and that may outlast this process.
const SPREAD: &str = "spread:";

/// Marks are of no host, so that removing one host's entries leaves its neighbours' cookies claimed.
fn mark_address(mark: &str, cookie: &Cookie) -> Address {
    Address::new("", mark.into(), vec![KeyPart { name: "cookie".into(), value: format!("#{}", cookie.id) }])
}

impl Engine {
    pub(crate) fn asker(&self, request: &Request) -> Asker {
        let _hold = fork::hold();
        let (caller, logins) =
            self.with_labels(|labels| (labels.caller(&self.keyer, request), labels.logins()));
        Asker { address: self.keyer.address_of(request, &caller), caller, logins }
    }

    pub(super) fn exchange<'a>(&'a self, request: &'a Request, asker: &'a Asker) -> Exchange<'a> {
        Exchange {
            keyer: &self.keyer,
            policy: &self.settings.policy,
            request,
            caller: &asker.caller,
            address: &asker.address,
        }
    }

    /// Learns which of a request's sessions an earlier process has handed to several clients.
    pub(super) fn recall_sessions(&self, request: &Request) {
        if !matches!(request.control.jar, Jar::Common) || request.headers.get("cookie").is_none() {
            return;
        }
        for cookie in self.keyer.caller(request).cookies.into_iter().filter(Cookie::is_identifier) {
            if self.with_labels(|labels| labels.is_unknown(&cookie))
                && let Some(is_spread) = self.has_mark(SPREAD, &cookie)
            {
                self.with_labels(|labels| labels.recall(cookie, is_spread));
            }
        }
    }

    /// How a stored reply may be used for this request.
    pub(super) fn replay(&self, exchange: Exchange<'_>, stored: &Entry) -> Replay {
        if !self.settings.policy.fetches_logins() {
            return Replay::default();
        }
        let mut claimed = exchange.sessions_set_by(&stored.record.head);
        claimed.retain(|cookie| {
            self.with_labels(|labels| labels.is_reserved(cookie)) || self.is_claimed(cookie).unwrap_or(true)
        });
        self.with_labels(|labels| exchange.replay(labels, stored, claimed))
    }

    /// The request without the sessions that must not reach the origin: those that someone else has
    /// logged in with, and on the way to a login form those that someone else may hold.
    pub(super) fn without_foreign_sessions(&self, exchange: Exchange<'_>, is_form: bool) -> Option<Request> {
        let request = exchange.request;
        let is_foreign = |cookie: &&Cookie| {
            cookie.is_anonymous_session()
                && (self.is_claimed(cookie).unwrap_or(false)
                    || self.with_labels(|labels| exchange.must_leave_out(labels, cookie, is_form)))
        };
        let foreign: Vec<&Cookie> = exchange.caller.cookies.iter().filter(is_foreign).collect();
        (!foreign.is_empty()).then(|| {
            let kept = cookies::header_with(&request.headers, |name| {
                foreign.iter().all(|each| each.name.as_bytes() != name)
            });
            let mut request = request.clone();
            request.headers.set("Cookie", kept);
            request
        })
    }

    /// Prepares for a login that is about to be sent. Other processes must know of its claims first.
    pub(super) fn begin_login(self: &Arc<Self>, exchange: Exchange<'_>) {
        self.with_labels(|labels| exchange.begin_login(labels));
        self.claim(exchange);
        if exchange.has_password() {
            self.mark_form_of(exchange.request);
        }
        self.queue().flush();
    }

    /// Learns from a reply. Returns whether it changed the state of a session.
    pub(super) fn observe(
        self: &Arc<Self>,
        exchange: Exchange<'_>,
        head: &Head,
        stored: Option<&Record>,
    ) -> bool {
        let (spread, changes_state) = self.with_labels(|labels| {
            let spread = stored.map(|record| exchange.sessions_spread_by(labels, record));
            (spread.unwrap_or_default(), exchange.observe(labels, head, stored))
        });
        for cookie in spread.iter().filter(|_| self.is_recording()) {
            if self.has_mark(SPREAD, cookie) != Some(true) {
                self.mark(SPREAD, cookie);
            }
        }
        if changes_state {
            self.claim(exchange);
            // The form's token is of no use without the session, which is no longer handed out.
            if stored.is_none() && exchange.has_form_token() {
                self.mark_form_of(exchange.request);
            }
        }
        changes_state
    }

    pub(super) fn note_visit(&self, exchange: Exchange<'_>, key: Key) {
        if exchange.request.method == "GET" && exchange.has_jar() {
            self.with_labels(|labels| labels.visited(exchange.visit(key)));
        }
    }

    pub(super) fn cookies_past(&self, exchange: Exchange<'_>, stored: &Entry) -> Option<String> {
        exchange.request.headers.get("cookie")?;
        self.with_labels(|labels| exchange.cookies_past(labels, stored))
    }

    /// Whether a login has taken over the request's cookies since it was looked up.
    pub(super) fn has_changed(&self, request: &Request, asker: &Asker) -> bool {
        self.with_labels(|labels| labels.logins()) != asker.logins && {
            let now = self.asker(request);
            now.address.key != asker.address.key
                || (now.caller.cookies.iter()).any(|cookie| {
                    cookie.is_anonymous_session() && self.with_labels(|labels| labels.is_claimed(cookie))
                })
        }
    }

    fn with_labels<T>(&self, work: impl FnOnce(&mut Labels) -> T) -> T {
        let _hold = fork::hold();
        work(&mut lock(&self.labels))
    }

    /// `None` if the store cannot say just now.
    fn is_claimed(&self, cookie: &Cookie) -> Option<bool> {
        if self.with_labels(|labels| labels.is_claimed(cookie)) {
            return Some(true);
        }
        self.has_mark(CLAIMED, cookie)
    }

    fn has_mark(&self, mark: &str, cookie: &Cookie) -> Option<bool> {
        match self.read(&mark_address(mark, cookie).key, Read::INSPECT_RECORD) {
            Ok(claim) => Some(claim.is_some()),
            Err(crate::Error::DamagedEntry(_)) => Some(true),
            Err(_) => None,
        }
    }

    fn claim(self: &Arc<Self>, exchange: Exchange<'_>) {
        for cookie in
            exchange.caller.cookies.iter().filter(|cookie| cookie.is_identifier() && self.is_recording())
        {
            self.mark(CLAIMED, cookie);
        }
    }

    fn mark(self: &Arc<Self>, mark: &str, cookie: &Cookie) {
        let head = Head::new(204, Headers::default());
        let entry = Entry::new(Layer::Claim, &mark_address(mark, cookie), head, Bytes::new(), self.now());
        self.submit(Job::ready(Change::Put(Arc::new(entry)), None));
    }

    fn mark_form_of(self: &Arc<Self>, login: &Request) {
        let referer = login
            .headers
            .text("referer")
            .and_then(|url| url.parse().ok())
            .map(|url| self.keyer.stored_url(&url));
        let keys = self.with_labels(|labels| labels.pages(&login.control.jar));
        let pages = keys.iter().take(if referer.is_some() { keys.len() } else { FORM_CANDIDATES });
        let form = (pages.filter_map(|key| self.read(key, Read::INSPECT).ok()?))
            .filter(|page| referer.as_ref().is_none_or(|url| *url == page.record.url))
            .find(|page| identity::is_form_of(login, page));
        if let Some(mut form) = form
            && identity::mark_form(&mut form.record)
        {
            self.submit(Job::ready(Change::Put(Arc::new(form)), None));
        }
    }
}

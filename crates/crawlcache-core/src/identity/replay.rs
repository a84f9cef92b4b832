//! Which stored replies may be replayed to a client that keeps cookies, and with which of them.

use super::caller::{Cookie, Label, site_of};
use super::labels::{Labels, Visit};
use super::rules::Exchange;
use super::signs;
use crate::body_digest::ParsedBody;
use crate::{Entry, Head, Headers, Key, MediaType, Notes, Record, Request, cookies};

/// The names of the cookies that the request carried, each followed by `;`.
const CARRIED: &str = "cookies";
/// The ids of the sessions that a login page was made for.
const SESSIONS: &str = "sessions";
/// Present on a reply that changed a session's state.
const LOGIN: &str = "login";
/// Present on a page that a login was posted from.
const FORM: &str = "form";

pub(super) fn carried(record: &Record, name: &str) -> bool {
    let names = record.notes.get(CARRIED).map_or(&[][..], |names| names);
    names.split(|&byte| byte == b';').any(|each| each == name.as_bytes())
}

fn sets(record: &Record, name: &str) -> bool {
    cookies::set(&record.head.headers).any(|(each, _)| each == name.as_bytes())
}

fn is_temporary(head: &Head) -> bool {
    head.is_redirect() && !matches!(head.status, 301 | 308)
}

fn ids_of(cookies: &[&Cookie]) -> Vec<u8> {
    let mut ids: Vec<[u8; 16]> = cookies.iter().map(|cookie| cookie.id.0).collect();
    ids.sort_unstable();
    ids.concat()
}

/// Notes what a later replay needs to know of this exchange. `earlier` is the record that it replaces.
pub fn note_exchange(
    exchange: Exchange<'_>,
    changes_state: bool,
    earlier: Option<&Record>,
    notes: &mut Notes,
) {
    let names: String = exchange.caller.names().flat_map(|name| [name, ";"]).collect();
    if !names.is_empty() {
        notes.set(CARRIED, names);
        if signs::is_login_url(&exchange.request.url) {
            notes.set(SESSIONS, ids_of(&exchange.sessions()));
        }
    }
    if changes_state {
        notes.set(LOGIN, "");
    }
    if earlier.is_some_and(|record| record.notes.get(FORM).is_some()) {
        notes.set(FORM, "");
    }
}

/// The values in a request that its form's page may have held.
pub(super) fn form_tokens(request: &Request) -> impl Iterator<Item = Vec<u8>> {
    let body = ParsedBody::new(MediaType::of(&request.headers), request.body.as_deref().unwrap_or_default());
    let headers = (request.headers.iter())
        .map(|(name, value)| (String::from_utf8_lossy(name).into_owned(), value.to_vec()));
    let fields = body.fields.into_iter().chain(headers);
    fields
        .filter(|(name, value)| value.len() >= 4 && signs::is_form_token(name, true))
        .map(|(_, value)| value)
}

/// Whether `login` could have been posted from `page`: it has a password field, or a token that was posted.
pub fn is_form_of(login: &Request, page: &Entry) -> bool {
    signs::has_password_field(&page.body)
        || (page.record.head.status == 200
            && page.record.url.parse().is_ok_and(|url| signs::is_login_url(&url)))
        || form_tokens(login).any(|token| memchr::memmem::find(&page.body, &token).is_some())
}

/// Has a page fetched anew from now on. Returns whether that is a change.
pub fn mark_form(record: &mut Record) -> bool {
    let is_new = record.notes.get(FORM).is_none();
    record.notes.set(FORM, "");
    is_new
}

/// How a stored reply may be used.
#[derive(Debug, Clone, Default)]
pub struct Replay {
    /// The site has to see the request: it is part of a login.
    pub needs_origin: bool,
    /// Cookies that the reply sets, and that this client must not get.
    withheld: Vec<Cookie>,
}

impl Replay {
    /// Takes the withheld cookies out of the reply to `request`.
    pub fn withhold(&self, request: &Request, headers: &mut Headers) {
        let is_withheld = |line: &[u8]| {
            let cookie = cookies::of_set_cookie(line).map(|pair| Cookie::new(site_of(&request.url), pair));
            cookie.is_some_and(|cookie| self.withheld.iter().any(|each| each.id == cookie.id))
        };
        if !self.withheld.is_empty() {
            headers.retain(|name, line| !(name.eq_ignore_ascii_case(b"set-cookie") && is_withheld(line)));
        }
    }
}

impl Exchange<'_> {
    /// The cookies that the request has gained since this redirect was stored, and that may take it
    /// past the redirect; without such a test a site that asks for a cookie would loop for ever.
    pub fn cookies_past(&self, labels: &Labels, stored: &Entry) -> Option<String> {
        let (record, head) = (&stored.record, &stored.record.head);
        let sends_on = head.is_redirect()
            || head.headers.get("refresh").is_some()
            || signs::is_interstitial(&stored.body);
        let is_gained = |name: &&str| {
            !carried(record, name)
                && (sets(record, name) || (is_temporary(head) && self.caller.cookie(name).is_some()))
        };
        let mut gained: Vec<&str> = self.caller.names().filter(|name| sends_on && is_gained(name)).collect();
        gained.sort_unstable();
        // A session that had run out is replaced under its old name.
        let is_renewed = || {
            let has_all_it_sets =
                head.headers.get("set-cookie").is_some() && self.new_cookies(head).is_empty();
            (has_all_it_sets && head.redirect_target(&self.request.url).as_ref() == Some(&self.request.url))
                || labels.came_with_other_cookies(self.visit(record.key))
        };
        match gained.is_empty() {
            true => (self.has_jar() && is_temporary(head) && is_renewed()).then(|| "renewed".into()),
            false => Some(gained.join(", ")),
        }
    }

    /// This request's visit to the entry with this key.
    pub fn visit(&self, key: Key) -> Visit {
        let cookies = self.caller.cookies.iter().fold(0, |all, cookie| all ^ cookie.id.halves().0);
        Visit { jar: self.request.control.jar.number(), key, cookies }
    }

    /// The anonymous sessions that a stored reply hands out, which a login may have claimed since.
    pub fn sessions_set_by(&self, head: &Head) -> Vec<Cookie> {
        let mut set = self.new_cookies(head);
        set.retain(|cookie| self.has_jar() && cookie.is_identifier() && !self.is_logged_in_by(&cookie.name));
        set
    }

    /// The anonymous sessions that `stored`, as it is served, puts into a common jar for the first time.
    /// A cookie that the site only rotates is none.
    pub fn sessions_spread_by(&self, labels: &mut Labels, stored: &Record) -> Vec<Cookie> {
        if !self.has_common_jar() || !self.caller.is_visitor() {
            return Vec::new();
        }
        let mut set = self.sessions_set_by(&stored.head);
        set.retain(|cookie| {
            !labels.is_replayed(cookie)
                && (signs::is_session_name(&cookie.name) || !carried(stored, &cookie.name))
        });
        set
    }

    /// How `stored` may be used, given those of its [sessions](Self::sessions_set_by) that are claimed.
    pub fn replay(&self, labels: &mut Labels, stored: &Entry, claimed: Vec<Cookie>) -> Replay {
        let (record, jar) = (&stored.record, &self.request.control.jar);
        let set = self.new_cookies(&record.head);
        // Its form token is good for one session only, and that must be this client's alone.
        let mut is_form_of_another = || {
            let made_for = record.notes.get(SESSIONS).map_or_default(|ids| &ids[..]);
            let carried = self.sessions();
            let is_foreign = !claimed.is_empty()
                || self.has_common_jar()
                || made_for != ids_of(&carried)
                || (carried.into_iter().chain(&set))
                    .any(|cookie| cookie.is_identifier() && labels.is_shared(cookie, jar));
            is_foreign && signs::has_password_field(&stored.body)
        };
        let has_cookies =
            !(set.is_empty() && self.caller.cookies.is_empty()) || record.notes.get(SESSIONS).is_some();
        let needs_origin = self.has_jar()
            && ([LOGIN, FORM].iter().any(|mark| record.notes.get(mark).is_some())
                // Without its cookie, such a redirect could lead back to itself.
                || (record.head.is_redirect() && !claimed.is_empty())
                || (is_temporary(&record.head)
                    && set.iter().any(|cookie| signs::is_session_name(&cookie.name) && self.is_logged_in_by(&cookie.name)))
                || (has_cookies && signs::is_login_url(&self.request.url) && is_form_of_another())
                || self.changes_state(labels, &record.head));
        // The session of an earlier login must not replace this one's.
        let outdated =
            set.into_iter().filter(|cookie| cookie.is_identifier() && self.is_logged_in_by(&cookie.name));
        Replay { needs_origin, withheld: outdated.chain(claimed).collect() }
    }

    /// The cookies that a form token may be tied to.
    fn sessions(&self) -> Vec<&Cookie> {
        let identifiers = || self.caller.cookies.iter().filter(|cookie| cookie.is_identifier());
        let is_named_so = |cookie: &&Cookie| {
            signs::is_session_name(&cookie.name) || signs::is_form_token(&cookie.name, false)
        };
        let named: Vec<&Cookie> = identifiers().filter(is_named_so).collect();
        if named.is_empty() { identifiers().collect() } else { named }
    }

    fn is_logged_in_by(&self, name: &str) -> bool {
        self.caller.cookie(name).is_some_and(|cookie| matches!(cookie.label, Label::Login(_)))
    }
}

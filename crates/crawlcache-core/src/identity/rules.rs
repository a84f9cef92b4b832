//! The rules by which an exchange labels cookies.

use std::sync::Arc;

use super::caller::{Caller, Cookie, Jar, Label, random, site_of};
use super::labels::{Habit, Labels};
use super::{replay, signs};
use crate::body_digest::ParsedBody;
use crate::{Address, Digest, Head, Keyer, Media, MediaType, Policy, Record, Request, cookies};

/// A request, with all that is known of who makes it.
#[derive(Debug, Clone, Copy)]
pub struct Exchange<'a> {
    /// Made the address.
    pub keyer: &'a Keyer,
    /// Says which methods are replayed.
    pub policy: &'a Policy,
    /// The request.
    pub request: &'a Request,
    /// Its cookies.
    pub caller: &'a Caller,
    /// Its address.
    pub address: &'a Address,
}

impl Exchange<'_> {
    /// Whether the client keeps cookies, without which none of these rules applies.
    pub fn has_jar(&self) -> bool {
        !matches!(self.request.control.jar, Jar::None)
    }

    /// Whether the request sends a password, as a login form does.
    pub fn has_password(&self) -> bool {
        self.is_post() && self.body().passwords().is_some()
    }

    /// Whether the request is a login whatever its reply will be.
    pub fn is_login(&self) -> bool {
        let url = &self.request.url;
        let is_logged_in = self
            .caller
            .cookies
            .iter()
            .any(|cookie| cookie.label != Label::Anonymous && cookie.is_identifier());
        if !self.has_jar() {
            false
        } else if self.authenticates_visitor() || signs::query_logs_in(url) {
            true
        } else if self.is_post() {
            let body = self.body();
            body.passwords().is_some()
                || signs::has_proof(&body.fields)
                || signs::is_login_url(url)
                || (is_logged_in && signs::is_logout_url(url))
        } else {
            (is_logged_in && signs::is_logout_url(url))
                || (url.query().is_some() || url.path().len() > 20)
                    && signs::is_login_url(url)
                    && !signs::tokens_in(url).is_empty()
        }
    }

    /// Whether the door cannot tell this client's cookies from those of its other clients.
    pub fn has_common_jar(&self) -> bool {
        matches!(self.request.control.jar, Jar::Common)
    }

    /// Whether an anonymous session must be kept from this request, since others may hold it. That goes
    /// for a login form, and where clients cannot be told apart, for anything that could change its state.
    pub fn must_leave_out(&self, labels: &mut Labels, session: &Cookie, is_known_form: bool) -> bool {
        let url = &self.request.url;
        let is_form = !self.is_post() && (is_known_form || signs::is_login_url(url));
        match (self.has_common_jar(), is_form) {
            // The login will need the session that its form was made for.
            (true, true) => !labels.reserve(session),
            (true, false) => {
                labels.is_replayed(session)
                    && (self.is_login() || self.is_switch() || !signs::tokens_in(url).is_empty())
            }
            (false, _) => is_form && labels.is_replayed(session),
        }
    }

    /// Whether this reply shows that the site changed what it knows about a session: a login, a
    /// logout, or a setting that it keeps on its side. Replaying one would not change that.
    pub fn changes_state(&self, labels: &mut Labels, head: &Head) -> bool {
        if !self.has_jar() || (self.caller.cookies.is_empty() && head.headers.get("set-cookie").is_none()) {
            return false;
        }
        let (url, set) = (&self.request.url, self.new_cookies(head));
        if !self.caller.cookies.iter().chain(&set).any(Cookie::is_identifier) {
            return self.is_login() && !self.caller.cookies.is_empty();
        }
        let target = head.redirect_target(url).filter(|target| target != url);
        let moves_on = target.is_some() && !matches!(head.status, 301 | 308);
        let mut habit = |cookie: &Cookie| labels.habit(self.request, &cookie.name);
        let sets_choice = set.iter().any(|cookie| !cookie.is_identifier() && self.is_chosen(cookie));
        let sets_session = set.iter().any(Cookie::is_identifier);
        let replaces_session = set.iter().any(|cookie| {
            cookie.is_identifier()
                && self.caller.cookie(&cookie.name).is_some()
                && habit(cookie) == Some(Habit::Keeps)
        });
        let is_switch = !sets_choice && self.is_switch();
        if self.is_login() {
            true
        } else if self.is_post() {
            let is_news = |cookie: &Cookie| {
                !signs::is_preference(&cookie.name) && (moves_on || habit(cookie) != Some(Habit::Rotates))
            };
            // Whatever its fields are called, a form that sends the client on has usually done something.
            let has_acted = moves_on
                && head.status != 307
                && target.is_some_and(|target| !signs::is_search(url, &self.body().fields, &target));
            is_switch || has_acted || set.iter().any(is_news)
        } else if let Some(target) = target {
            // A redirect that passes its token on has only moved the page.
            signs::tokens_in(url).iter().any(|token| !signs::tokens_in(&target).contains(token))
                || (moves_on
                    && (is_switch
                        || replaces_session
                        || ((sets_session || url.query().is_some()) && signs::is_login_url(url))))
        } else {
            is_switch && replaces_session
        }
    }

    /// Gives the cookies of a login a label before it is sent, since the site may treat them as the
    /// user's before we see its reply.
    pub fn begin_login(&self, labels: &mut Labels) {
        self.label_login(labels, &[], self.login_digest(None), false);
    }

    /// Labels the cookies that a reply sets. `stored` is the record of a reply from the cache.
    /// Returns whether the reply [changes state](Self::changes_state).
    pub fn observe(&self, labels: &mut Labels, head: &Head, stored: Option<&Record>) -> bool {
        if !self.has_jar() {
            return false;
        }
        let set = self.new_cookies(head);
        let changes_state = self.changes_state(labels, head);
        if changes_state {
            self.label_login(labels, &set, self.login_digest(Some(head)), stored.is_some());
            return true;
        }
        // A reply that was stored for a newcomer does not show what the site does with a cookie it gets.
        let replaces = |name: &str| {
            self.caller.cookie(name).filter(|_| stored.is_none_or(|record| replay::carried(record, name)))
        };
        let is_page = head.status == 200 && !self.is_post();
        for cookie in self.caller.cookies.iter().filter(|cookie| is_page && replaces(&cookie.name).is_some())
        {
            if set.iter().any(|new| new.name == cookie.name) {
                labels.learn_habit(self.request, &cookie.name, Habit::Rotates);
            } else if head.media_type().media() == Media::Html
                && (stored.is_none() || cookie.label == Label::Anonymous)
            {
                labels.learn_habit(self.request, &cookie.name, Habit::Keeps);
            }
        }
        for mut cookie in set {
            let old = self.caller.cookie(&cookie.name);
            let habit = labels.habit(self.request, &cookie.name);
            let is_state = self.is_chosen(&cookie)
                || (signs::is_plain(&cookie.value)
                    && match habit {
                        Some(Habit::Rotates) => false,
                        Some(Habit::Keeps) if !cookie.is_identifier() && replaces(&cookie.name).is_some() => {
                            true
                        }
                        _ => {
                            self.is_post()
                                || head
                                    .redirect_target(&self.request.url)
                                    .is_some_and(|to| to != self.request.url)
                        }
                    });
            cookie.label = match old.map(|old| (&old.label, old)) {
                Some((Label::Login(login), _)) if is_state => {
                    Label::Login(Digest::of_fields([*login, cookie.id]))
                }
                _ if is_state => Label::Value,
                Some((Label::Value, old)) if old.is_identifier() => Label::Successor(Digest::of(&old.value)),
                Some((label @ (Label::Value | Label::Successor(_) | Label::Login(_)), _)) => label.clone(),
                _ if self.address.marks.is_empty() => Label::Anonymous,
                _ if cookie.is_identifier() && self.caller.is_visitor() => {
                    Label::Visitor(self.address.marks.as_slice().into())
                }
                _ => Label::Follower(self.address.marks.as_slice().into()),
            };
            labels.hand(cookie, &self.request.control.jar, stored.is_some());
        }
        false
    }

    /// The cookies that a reply sets, less those that are ignored, deleted or unchanged.
    pub fn new_cookies(&self, head: &Head) -> Vec<Cookie> {
        let site = site_of(&self.request.url);
        let set = cookies::set(&head.headers).map(|pair| Cookie::new(site, pair));
        set.filter(|cookie| !cookie.value.is_empty() && !self.keyer.ignores_cookie(&cookie.name))
            .filter(|cookie| self.caller.cookies.iter().all(|old| old.id != cookie.id))
            .collect()
    }

    fn body(&self) -> ParsedBody {
        ParsedBody::new(
            MediaType::of(&self.request.headers),
            self.request.body.as_deref().unwrap_or_default(),
        )
    }

    /// Whether a visitor's session goes out with a user's credentials, which the site may tie it to.
    /// API keys and bearer tokens are often those of the site's own scripts, so they do not count.
    fn authenticates_visitor(&self) -> bool {
        let url = &self.request.url;
        let is_a_users = |value: &[u8]| {
            value.get(..6).is_some_and(|scheme| scheme.eq_ignore_ascii_case(b"basic "))
                || signs::is_login_url(url)
        };
        self.caller.cookies.iter().any(|cookie| cookie.label == Label::Anonymous && cookie.is_identifier())
            && self.request.headers.get("authorization").is_some_and(is_a_users)
    }

    fn is_post(&self) -> bool {
        !matches!(self.request.method.as_str(), "GET" | "HEAD" | "OPTIONS")
    }

    fn is_switch(&self) -> bool {
        let url = &self.request.url;
        signs::is_switch_url(url) || (self.is_post() && (signs::is_personal_url(url) || self.is_write()))
    }

    /// Whether a request that is no GET may leave something in its session, though no cookie shows it.
    /// A POST is taken to, unless it looks like a search. Where the caller has POSTs replayed, or a page's
    /// script sends one, most only ask: there it has to say that it writes.
    fn is_write(&self) -> bool {
        let (request, fields) = (self.request, self.body().fields);
        let usually_asks = self.policy.replays(&request.method) || request.control.is_scripted;
        request.edits_its_url()
            || signs::says_write(&request.url, &fields)
            || !(usually_asks || signs::says_search(&request.url, &fields))
    }

    /// Whether the request sends back what a page with a form has handed out.
    pub fn has_form_token(&self) -> bool {
        self.is_post() && replay::form_tokens(self.request).next().is_some()
    }

    /// Whether the cookie records a choice, by its name or by the URL that set it.
    fn is_chosen(&self, cookie: &Cookie) -> bool {
        let url = &self.request.url;
        signs::is_preference(&cookie.name)
            || (signs::is_plain(&cookie.value) && signs::holds(url, &cookie.name, &cookie.value))
    }

    /// The session cookies carry the login. The rest follow it, so that a key does not depend on
    /// which of them the client happened to collect on its way to the form.
    fn label_login(&self, labels: &mut Labels, set: &[Cookie], login: Digest, is_replayed: bool) {
        let jar = &self.request.control.jar;
        let label =
            |cookie: &Cookie, is_decisive: bool| match signs::is_session_name(&cookie.name) || is_decisive {
                true => Label::Login(login),
                false => Label::Follower(Arc::new([login])),
            };
        for cookie in self.caller.cookies.iter().filter(|cookie| !signs::is_preference(&cookie.name)) {
            let is_counter =
                !cookie.is_identifier() && labels.habit(self.request, &cookie.name) == Some(Habit::Rotates);
            // Others hold it too, and one label is all that they have between them. So it is nobody's
            // from now on; only a replayed login that keeps its session has nothing else to go by.
            let is_given_up = self.has_common_jar()
                && cookie.is_anonymous_session()
                && labels.is_replayed(cookie)
                && (!is_replayed || set.iter().any(|new| new.name == cookie.name));
            if is_given_up {
                labels.claim(cookie, cookie.label.clone(), jar);
            } else if !is_counter {
                let was_decisive =
                    !matches!(cookie.label, Label::Anonymous | Label::Follower(_) | Label::Visitor(_));
                labels.claim(cookie, label(cookie, was_decisive), jar);
            }
        }
        for mut cookie in set.iter().cloned() {
            if cookie.is_identifier() {
                cookie.label = label(&cookie, !signs::is_form_token(&cookie.name, false));
            }
            labels.hand(cookie, jar, is_replayed);
        }
        labels.count_login();
    }

    /// The same for each login of one user. A failed login is told apart by its reply.
    fn login_digest(&self, reply: Option<&Head>) -> Digest {
        // A streamed body cannot be compared with any other.
        let request = self
            .keyer
            .login_digest(self.request, self.caller)
            .unwrap_or_else(|| Digest::of(&random().to_le_bytes()));
        let Some(head) = reply else { return request };
        let target = head.redirect_target(&self.request.url);
        let path = target.as_ref().map_or("", |target| target.path());
        Digest::of_fields([request.as_ref(), &head.status.to_le_bytes(), path.as_bytes()])
    }
}

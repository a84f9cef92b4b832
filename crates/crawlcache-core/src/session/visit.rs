//! One request, with all that is known of who makes it and of what it may do to their session.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::asks::Repeat;
use super::evidence::Contrast;
use super::names;
use super::steps::{Class, Context, Id, Repeats, Step, Timing, id, mix, pattern};
use super::tokens::{self, Swap};
use crate::key::KeyedSession;
use crate::rule::Statement;
use crate::{
    Address, Digest, Entry, Head, Jar, Key, KeyPart, Keyer, Media, Policy, Request, cookies, secrets,
};

/// A cookie that a request carries.
#[derive(Debug, Clone)]
pub(crate) struct SentCookie {
    pub(crate) text: String,
    pub(crate) value: Bytes,
    /// What it adds to the key: nothing if the site set it, since then it is among the steps.
    pub(crate) keyed_as: Option<Digest>,
    pub(super) id: Id,
    pub(super) name: Id,
    pub(super) value_id: Id,
    pub(crate) is_opaque: bool,
}

impl SentCookie {
    pub(super) fn is_ignored(&self, keyer: &Keyer) -> bool {
        keyer.ignores_cookie(&self.text)
    }
}

/// Who makes a request, as things stood when it was looked up.
#[derive(Debug, Clone, Default)]
pub struct Caller {
    /// Those that are not ignored.
    pub(crate) cookies: Vec<SentCookie>,
    pub(crate) login: Option<Digest>,
    pub(crate) credentials: Vec<Digest>,
    pub(super) session: Option<Id>,
    pub(super) steps: Vec<Step>,
    /// Stand-ins and the tokens of logins, each with the text that it is keyed as.
    pub(super) aliases: Vec<Swap>,
    pub(super) is_private: bool,
    /// Its session can hold no more hits for a catch-up.
    pub(super) is_far_behind: bool,
    pub(super) trace: Id,
    pub(crate) restored_from: Option<Key>,
    pub(crate) repeat: Repeat,
    pub(crate) polled_for: Option<Duration>,
    pub(super) refused: Option<Arc<[Bytes]>>,
}

impl Caller {
    pub(super) fn keyed(&self) -> KeyedSession<'_> {
        let cookies = self.cookies.iter().filter_map(|it| Some((&*it.text, &*it.value, it.keyed_as?)));
        KeyedSession { cookies: cookies.collect(), login: self.login, credentials: &self.credentials }
    }

    /// Its session, or else the one that holds its client's requests without cookies.
    pub(super) fn number(&self, jar: Jar) -> Id {
        self.session.unwrap_or(jar.number())
    }
}

/// A request's caller and address.
#[derive(Debug, Clone)]
pub struct Visit {
    /// Before any `Vary` or step is added.
    pub address: Address,
    pub(crate) caller: Caller,
    /// The request as it is keyed, if that is not as it was made.
    aliased: Option<Box<Request>>,
}

impl Visit {
    /// This may hash a password, which is slow, so hold no lock.
    pub fn new(keyer: &Keyer, request: &Request, mut caller: Caller) -> Self {
        let aliased = tokens::swapped(request, &caller.aliases).map(Box::new);
        let keyed = aliased.as_deref().unwrap_or(request);
        let mut address = keyer.address_of(keyed, &caller.keyed());
        if aliased.is_some() {
            caller.aliases.iter().for_each(|(own, _)| address.echoes.add("token", own));
        }
        if !caller.steps.is_empty() {
            // A query replaces the last to its path, so that one cannot matter to it.
            let (own, repeat) = (Step::of_request(keyed, Class::Query, keyer), repeat_kind(&address));
            let is_replaced = |step: &Step| {
                step.kind == own.kind && (step.is_raced || (step.has_target_of(&own) && step.history == 0))
            };
            caller.steps.retain(|step| step.kind != repeat && !is_replaced(step));
        }
        Self { address, caller, aliased }
    }

    /// Whether the request belongs to a session.
    pub fn has_session(&self) -> bool {
        self.caller.session.is_some()
    }

    /// Whether a site has lately refused a token, so that stored bodies have to be looked through.
    pub fn needs_body(&self) -> bool {
        self.caller.refused.is_some()
    }

    /// Whether the client has taken a step of its own choice. That leaves out how its session began.
    pub fn has_chosen_steps(&self) -> bool {
        self.caller
            .steps
            .iter()
            .any(|step| !step.is_raced && !step.is_rotating && step.class != Class::Cookie)
    }

    /// Whether the session may be somebody's own.
    pub fn is_private(&self) -> bool {
        self.caller.is_private || self.address.private
    }
}

/// The kind of step that a repeat of this request is.
pub(super) fn repeat_kind(address: &Address) -> Id {
    id([address.key])
}

/// What a request may do to its session.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Step(Class),
    Login,
}

/// A request, its visit, and the settings that they are judged by.
#[derive(Debug, Clone, Copy)]
pub struct Exchange<'a> {
    /// Made the address.
    pub keyer: &'a Keyer,
    /// Says which methods are replayed, and what the user has stated about URLs.
    pub policy: &'a Policy,
    /// The request.
    pub request: &'a Request,
    /// Who makes it.
    pub visit: &'a Visit,
}

impl Exchange<'_> {
    fn keyed(&self) -> &Request {
        self.visit.aliased.as_deref().unwrap_or(self.request)
    }

    pub(super) fn statement(&self) -> Option<Statement> {
        self.policy.statement_on(&self.visit.address.url)
    }

    pub(super) fn has_password(&self) -> bool {
        !self.request.is_safe() && tokens::body_of(self.request).passwords().is_some()
    }

    /// What the request does, as far as it and its `reply` show.
    pub(super) fn effect(&self, reply: Option<&Head>) -> Option<Effect> {
        let (request, url) = (self.request, &self.request.url);
        let target =
            reply.filter(|head| head.is_temporary_redirect()).and_then(|head| head.redirect_target(url));
        let target = target.filter(|target| target != url);
        let uses_up_secret = |target| self.keyer.has_secrets(url) && !self.keyer.has_secrets(target);
        let is_login = || match request.is_safe() {
            true => names::is_login_link(url) || target.as_ref().is_some_and(uses_up_secret),
            false => self.has_password() || names::is_login_form(url, &tokens::body_of(request).fields),
        };
        let class = match self.statement() {
            Some(Statement::ReadOnly) => return None,
            _ if is_login() => return Some(Effect::Login),
            Some(Statement::Step) if request.is_safe() => Class::Move,
            Some(Statement::Step) => Class::Post,
            None if !request.is_safe() => match self.policy.names(&request.method) && target.is_none() {
                true => Class::Query,
                false => Class::Post,
            },
            None if target.is_some() || names::is_logout(url) => Class::Move,
            None if url.query().is_none_or(str::is_empty) || reply.is_some_and(is_shared_asset) => {
                return None;
            }
            None => Class::Query,
        };
        Some(Effect::Step(class))
    }

    /// Whether later requests may depend on this one having been made, given its `reply`.
    pub fn is_step(&self, reply: &Head) -> bool {
        let has_cookies = self.visit.has_session() || reply.headers.get("set-cookie").is_some();
        has_cookies && self.effect(Some(reply)).is_some()
    }

    pub(super) fn step(&self, class: Class) -> Step {
        let step = Step::of_request(self.keyed(), class, self.keyer);
        Step { is_binding: step.is_binding || self.statement() == Some(Statement::Step), ..step }
    }

    /// The same for each time that one user makes this request: it has the credentials, and no form token.
    pub(super) fn login_digest(&self) -> Digest {
        let is_credential = |part: &&KeyPart| match part.name.split_once(' ') {
            Some(("header", name)) => secrets::is_credential_header(name) && !names::is_form_token(name),
            _ => part.name != "body",
        };
        let parts = self.visit.address.parts.iter().filter(is_credential).map(|part| part.value.as_bytes());
        let passwords = self.keyer.password_digest(self.request).unwrap_or_default();
        let step = self.step(Class::Post).digest().to_le_bytes();
        Digest::of_fields([&step[..], &passwords.0].into_iter().chain(parts))
    }

    /// Whether the request changes what a site keeps for a client that has no cookie: under a token, or for a user.
    pub(super) fn starts_bare_session(&self) -> bool {
        let is_known =
            || self.visit.address.private || tokens::sent_by(self.request).iter().any(|it| tokens::is_in(it));
        self.statement() == Some(Statement::Step)
            || (!self.request.is_safe()
                && matches!(self.request.control.jar, Jar::Own(_))
                && !self.keyer.is_strict()
                && self.effect(None) == Some(Effect::Step(Class::Post))
                && is_known())
    }

    /// Whether the request may be sent in a catch-up.
    pub(super) fn is_repeatable(&self) -> bool {
        self.request.is_safe() || self.statement() == Some(Statement::ReadOnly)
    }

    /// How the steps of a stored entry differ from the caller's.
    pub(crate) fn contrast(&self, head: &Head, context: &Context) -> Contrast {
        let now = &self.visit.caller.steps;
        if (now.is_empty() && context.steps.is_empty()) || is_shared_asset(head) {
            return Contrast::default();
        }
        // A client without cookies that got none was not racing for any.
        let ignores_races = match context.timing {
            Timing::Untracked => head.headers.get("set-cookie").is_some(),
            timing => timing == Timing::Concurrent,
        };
        // A page that leaves a cookie as it is may well show it, however many others change it.
        let is_rotated = |step: &Step| {
            context.rotated.contains(&step.kind)
                || (step.is_rotating && cookies::set(&head.headers).any(|(name, _)| id([name]) == step.kind))
        };
        let counts = |step: &&Step| !(ignores_races && step.is_raced) && !is_rotated(step);
        let [then, now] =
            [&context.steps, now].map(|steps| steps.iter().filter(counts).cloned().collect::<Vec<_>>());
        Contrast::between(&then, &now)
    }

    /// Whether the request has a cookie that this reply sent a client away to come back with. Replaying
    /// it would never end.
    pub(crate) fn is_past(&self, entry: &Entry, context: &Context) -> bool {
        let head = &entry.record.head;
        let is_gained = |(name, _): cookies::Cookie<'_>| {
            !context.resent.contains(&id([name]))
                && cookies::sent(&self.request.headers).any(|sent| sent.0 == name)
        };
        let sends_on = || {
            let is_short = entry.record.body_size < 2048 && head.media_type().media() == Media::Html;
            let text = || secrets::squeeze(&String::from_utf8_lossy(&entry.body));
            head.is_redirect()
                || head.headers.get("refresh").is_some()
                || (is_short && secrets::has_any(&text(), &["httpequivrefresh", "locationreload"]))
        };
        cookies::set(&head.headers).any(is_gained) && sends_on()
    }

    /// Where a page belongs if the first place for its URL is taken by one with other steps.
    pub(crate) fn beside(&self, first: &Address, place: Id) -> Address {
        let firm = self
            .visit
            .caller
            .steps
            .iter()
            .filter(|step| !step.is_raced && !step.is_rotating)
            .map(Step::digest);
        first.with_part("steps", format!("#{:016x}", mix(firm.chain([place]))))
    }

    /// Which of its session's requests for the URL this is. A retry takes the place of the last.
    pub(crate) fn place(&self) -> Id {
        let (caller, control) = (&self.visit.caller, &self.request.control);
        // A cookie that the caller supplies is no sign yet that the site keeps a session.
        let has_state = || caller.trace != 0 || caller.login.is_some() || !caller.steps.is_empty();
        let may_move_on =
            || self.request.is_safe() && self.statement().is_none() && self.policy.mode.standard().is_none();
        match caller.repeat.count > 0 && has_state() && may_move_on() {
            false => 0,
            true if control.retry || control.refresh => caller.repeat.place,
            true => mix([caller.repeat.place, caller.repeat.trace, caller.trace]),
        }
    }

    /// Whether no step has come between the last request for this URL and this one.
    pub(crate) fn repeats_at_once(&self) -> bool {
        self.visit.caller.repeat.trace == self.visit.caller.trace
    }

    /// Where the evidence about pages like this one is kept. Each user has their own.
    pub fn evidence_address(&self) -> Address {
        let (url, marks) = (&self.request.url, &self.visit.address.marks);
        let mut names: Vec<_> = url.query_pairs().map(|(name, _)| name).collect();
        names.sort_unstable();
        let pattern =
            [self.request.method.clone(), pattern(url), names.join("&")].map(|it| Digest::of(it.as_bytes()));
        let value = format!("#{}", Digest::of_fields(pattern.iter().chain(marks)));
        Address::new(
            "",
            url.origin().ascii_serialization() + "/",
            vec![KeyPart { name: "evidence".into(), value }],
        )
    }

    /// Whether this reply sets a cookie that says something new: not one that it sets with every reply.
    fn sets_news(&self, head: &Head, context: &Context) -> bool {
        let names = cookies::set(&head.headers).map(|(name, _)| name);
        names.filter(|name| !self.keyer.ignores_cookie(&String::from_utf8_lossy(name))).any(|name| {
            let name = id([name]);
            !context.resent.contains(&name)
                || (context.replaced.contains(&name) && !context.rotated.contains(&name))
        })
    }

    /// Why the site has to see this request, although its reply is stored.
    pub(crate) fn needs_origin(
        &self,
        entry: &Entry,
        context: &Context,
        repeats: Repeats,
    ) -> Option<crate::Reason> {
        let (head, control) = (&entry.record.head, &self.request.control);
        let sets_news = self.sets_news(head, context);
        if self.has_password() && self.statement().is_none() {
            return Some(crate::Reason::Login);
        } else if entry.record.private
            && head.is_temporary_redirect()
            && !self.visit.caller.cookies.is_empty()
        {
            // It may say that a session had run out, which it need not have now.
            return Some(crate::Reason::Login);
        } else if control.jar == Jar::None || !(sets_news || self.visit.has_session()) {
            return None;
        }
        let can_catch_up = control.catches_up && self.is_repeatable() && !self.visit.caller.is_far_behind;
        match self.effect(Some(head)) {
            Some(Effect::Login) => Some(crate::Reason::Login),
            Some(Effect::Step(Class::Query)) if !self.request.is_safe() && !sets_news => None,
            effect => ((effect.is_some() || sets_news || repeats.is_steady == Some(false)) && !can_catch_up)
                .then_some(crate::Reason::Step),
        }
    }

    /// Whether this reply handed out a token that the site has since refused.
    pub(crate) fn holds_refused_token(&self, entry: &Entry) -> bool {
        let mut refused = self.visit.caller.refused.iter().flat_map(|tokens| tokens.iter());
        refused.any(|token| tokens::place_in(&entry.body, token).is_some())
    }
}

/// Whether a reply is a script, a style or a picture, which nobody polls.
pub(crate) fn is_asset(head: &Head) -> bool {
    let media_type = head.media_type();
    head.status == 200
        && (matches!(media_type.media(), Media::Script | Media::Style)
            || ["image/", "font/"].iter().any(|kind| media_type.0.starts_with(kind)))
}

/// Whether the site says that an asset is a file, or may be kept, and is the same for every visitor.
pub(super) fn is_shared_asset(head: &Head) -> bool {
    let says = |header: &str, words: &[&str]| {
        head.headers
            .list(header)
            .any(|item| words.iter().any(|word| item.to_ascii_lowercase().starts_with(word.as_bytes())))
    };
    is_asset(head)
        && (head.headers.get("last-modified").is_some() || says("cache-control", &["max-age", "public"]))
        && !says("cache-control", &["private", "no-store"])
        && !says("vary", &["cookie"])
        && head.headers.get("set-cookie").is_none()
}

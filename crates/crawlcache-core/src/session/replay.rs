//! What a hit does to its session.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;

use super::held::stand_in;
use super::progress::{parse, set_cookie};
use super::state::{Replayed, Session};
use super::steps::{Class, Context, Repeats, Timing, id, pattern};
use super::table::Sessions;
use super::ticket::Ticket;
use super::tokens;
use super::visit::{Effect, Exchange, SentCookie, is_asset};
use crate::{Entry, Head, Jar, cookies};

impl Sessions {
    /// Notes a hit, and puts stand-ins in the place of its cookies.
    pub(crate) fn replayed(
        &mut self,
        exchange: Exchange<'_>,
        repeats: Repeats,
        entry: &mut Entry,
        now: SystemTime,
    ) {
        let key = entry.record.key;
        let (request, caller, record) = (exchange.request, &exchange.visit.caller, &mut entry.record);
        if request.control.jar == Jar::None {
            return;
        }
        let has_overlap =
            self.session(caller.number(request.control.jar)).count_request(&request.control, now);
        let lines = record.head.headers.all("set-cookie");
        let set: Vec<_> = lines.filter_map(|line| set_cookie(exchange, line, record.checked_at)).collect();
        let context = Context::of(record).unwrap_or_default();
        let hit = |session: &Session, kind| {
            let is_loop = record.head.redirect_target(&request.url).as_ref() == Some(&request.url);
            let request = Arc::new(request.clone());
            Replayed {
                request,
                key: record.key,
                status: record.head.status,
                is_loop,
                serial: session.serial,
                kind,
            }
        };
        let Some(number) = self.session_after(exchange, caller.session, !set.is_empty(), now) else {
            if context.had_cookies || may_hand_out_token(&record.head, &entry.body) {
                let session = self.session(request.control.jar.number());
                session.remember(hit(session, None));
            }
            return self.count_ask(exchange, None, key, &record.head, now);
        };
        let effect = exchange.effect(Some(&record.head));
        let mut ticket = Ticket { id: self.unique(now), session: Some(number), ..Ticket::default() };
        let credentials = self.session(number).history.credentials.len();
        match effect {
            Some(effect @ (Effect::Login | Effect::Step(Class::Post))) => {
                self.open_step(exchange, &mut ticket, effect)
            }
            _ => self.take_safe_step(exchange, number, effect, context.timing),
        }
        if context.place != 0 && context.repeats.is_steady == Some(false) {
            self.take_repeat(exchange, number);
        }
        let number = self.own_session(exchange, number, &set, now);
        let mut values = Vec::new();
        let mut sets_news = false;
        for cookie in set {
            let has_it = caller.cookies.iter().any(|sent| sent.name == cookie.name);
            if caller.cookies.iter().any(|sent| sent.id == cookie.id) {
                continue;
            }
            // The site has not seen this request, so the client's own token is still the right one.
            let value = match cookie.is_opaque {
                true if has_it => None,
                true => Some(
                    stand_in(&cookie.text, &cookie.value, self.unique(now))
                        .map_or(cookie.value.clone(), Bytes::from),
                ),
                false => Some(cookie.value.clone()),
            };
            let sent =
                caller.cookies.iter().find(|sent| sent.name == cookie.name).filter(|_| value.is_none());
            let handed =
                value.as_ref().map(|value| SentCookie::new(request, (cookie.text.as_bytes(), value)));
            if let Some(new) = handed.as_ref().or(sent) {
                sets_news |= self.hold(exchange, number, new, effect, &context, true);
            }
            if let Some(new) = handed {
                let session = self.session(number);
                session.live_cookies.retain(|live| live.cookie.name() != new.text);
                let trimmed = |value: &Bytes| value.slice_ref(value.trim_suffix(b"%3D").trim_suffix(b"%3D"));
                let pair = (new.value != cookie.value).then(|| (trimmed(&new.value), trimmed(&cookie.value)));
                session.history.held_mut(new.name).stand_in = pair;
            }
            values.push((cookie, value));
        }
        self.note_kept(exchange, number, &record.head, &context);

        let session = self.session(number);
        let is_raced = request.control.is_unordered
            || (context.timing == Timing::Concurrent && (session.has_overlapped || has_overlap));
        let is_start = caller.session.is_none() || session.history.credentials.len() != credentials;
        let kind = match effect {
            _ if repeats.is_steady == Some(false) || is_start => Some(None),
            None if repeats == (Repeats { is_seen: true, ..Repeats::default() }) => Some(None),
            _ if is_raced && exchange.statement().is_none() => None,
            Some(Effect::Step(Class::Query)) if !sets_news => Some(Some(exchange.step(Class::Query).kind)),
            _ => (effect.is_some() || sets_news).then_some(None),
        };
        if exchange.is_repeatable() {
            kind.into_iter().for_each(|kind| session.owe(hit(session, kind)));
            if !is_asset(&record.head) {
                let is_plain = kind.is_none()
                    && exchange.statement().is_none()
                    && effect.is_none()
                    && context.timing != Timing::Concurrent;
                session.remember(hit(session, is_plain.then(|| id([pattern(&request.url)]))));
            }
        }
        (ticket.session, ticket.context) = (Some(number), context);
        let body = if (200..300).contains(&record.head.status) { &entry.body[..] } else { &[] };
        self.finished(exchange, &mut ticket, &record.head, body, record.stored_at);
        self.count_ask(exchange, Some(number), key, &record.head, now);
        hand_out(exchange, &mut record.head, &values);
    }
}

/// Whether a reply to a client without cookies is worth remembering as the source of a token.
fn may_hand_out_token(head: &Head, body: &[u8]) -> bool {
    let is_own = |word: &[u8]| {
        [&b"no-store"[..], b"no-cache", b"private"].iter().any(|it| word.eq_ignore_ascii_case(it))
    };
    head.headers.list("cache-control").any(is_own) || (body.len() <= 2048 && tokens::is_in(body))
}

/// Gives each cookie of a stored head the value that the client is to get, or with `None` takes it out.
fn hand_out(exchange: Exchange<'_>, head: &mut Head, values: &[(SentCookie, Option<Bytes>)]) {
    if values.is_empty() {
        return;
    }
    let lines = head.headers.iter().filter_map(|(header, line)| {
        let cookie = cookies::of_set_cookie(line).filter(|_| header.eq_ignore_ascii_case(b"set-cookie"));
        let cookie = cookie.map(|pair| SentCookie::new(exchange.request, pair));
        let Some((stored, value)) =
            values.iter().find(|(it, _)| cookie.as_ref().is_some_and(|own| own.id == it.id))
        else {
            return Some((header, line.to_vec()));
        };
        let start = memchr::memchr(b'=', line).map_or(0, |at| at + 1);
        let start = start + memchr::memmem::find(&line[start..], &stored.value)?;
        let line = [&line[..start], value.as_ref()?, &line[start + stored.value.len()..]].concat();
        // The site would have named a later time now.
        let has_lapsed = parse(exchange, &line).is_some_and(|cookie| cookie.is_expired());
        let is_end =
            |part: &&[u8]| has_lapsed && part.trim_ascii().to_ascii_lowercase().starts_with(b"expires=");
        Some((
            header,
            line.split(|&byte| byte == b';').filter(|part| !is_end(part)).collect::<Vec<_>>().join(&b';'),
        ))
    });
    head.headers = lines.collect();
}

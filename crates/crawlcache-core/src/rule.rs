//! How long entries stay fresh, by default and by rule.

use std::str::FromStr;

use crate::pattern::Glob;
use crate::{Head, Invalid, Ttl, UrlPattern};

/// The statuses that are stored by default.
pub(crate) const STORED_STATUSES: [u16; 10] = [200, 203, 204, 301, 302, 303, 307, 308, 404, 410];

/// What a user knows about some requests, and the cache cannot see.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Statement {
    /// They only ask. Even a POST is cached, and none is a step.
    ReadOnly,
    /// Each may change its session.
    Step,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Effect {
    /// `None` means never store.
    Lasts(Option<Ttl>),
    States(Statement),
}

/// Gives some URLs, content types or statuses another TTL, keeps them out of the cache, or says what
/// requests do to their session.
///
/// As text: `/news/*=10m`, `type:image/*=forever`, `status:404=1h`, `example.com/api/* type:*json=no-store`,
/// `/graphql=read-only`, `/store/*=step`.
#[derive(Debug, Clone)]
pub struct Rule {
    url: Option<UrlPattern>,
    content_type: Option<Glob>,
    status: Option<Glob>,
    pub(crate) effect: Effect,
}

impl Rule {
    /// Whether the rule applies; `None` if that hangs on a reply that is not known yet.
    pub(crate) fn applies(&self, url: &str, reply: Option<&Head>) -> Option<bool> {
        if self.url.as_ref().is_some_and(|pattern| !pattern.matches(url)) {
            return Some(false);
        }
        let fits = |glob: &Option<Glob>, text: fn(&Head) -> String| {
            glob.as_ref().map_or(Some(true), |glob| Some(glob.matches(&text(reply?))))
        };
        Some(
            fits(&self.content_type, |it| it.media_type().essence())?
                && fits(&self.status, |it| it.status.to_string())?,
        )
    }
}

impl FromStr for Rule {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let because = |why: &str| Invalid::new("rule", text, why);
        let invalid = || {
            because(
                "write PATTERN=TTL, type:TYPE=TTL or status:CODE=TTL, where TTL is a duration, forever or \
                 no-store; or PATTERN=read-only or PATTERN=step",
            )
        };
        let (subject, effect) = text.rsplit_once('=').ok_or_else(invalid)?;
        let effect = match effect.trim().to_ascii_lowercase().replace('_', "-").as_str() {
            "" => return Err(invalid()),
            "no-store" => Effect::Lasts(None),
            "read-only" => Effect::States(Statement::ReadOnly),
            "step" => Effect::States(Statement::Step),
            ttl => Effect::Lasts(Some(ttl.parse().map_err(|_| invalid())?)),
        };
        let mut rule = Self { url: None, content_type: None, status: None, effect };
        for word in subject.split_whitespace() {
            let is_name =
                |name: &str| name != "localhost" && name.bytes().all(|byte| byte.is_ascii_alphabetic());
            match word.to_ascii_lowercase().split_once(':').filter(|(name, _)| is_name(name)) {
                Some(("type", glob)) if rule.content_type.is_none() => {
                    rule.content_type = Some(Glob::new_case_insensitive(glob))
                }
                Some(("status", code)) if rule.status.is_none() => {
                    let glob = Glob::new(&code.replace('x', "*"));
                    if !STORED_STATUSES.iter().any(|status| glob.matches(&status.to_string())) {
                        return Err(because(&format!("only these statuses are stored: {STORED_STATUSES:?}")));
                    }
                    rule.status = Some(glob);
                }
                Some((name, rest)) if !rest.contains('/') => {
                    return Err(because(&format!(
                        "a rule has no {name}:, and a host needs a path, as in {word}/*"
                    )));
                }
                _ if rule.url.is_none() => rule.url = Some(word.parse()?),
                _ => return Err(invalid()),
            }
        }
        let is_about_reply = rule.content_type.is_some() || rule.status.is_some();
        match (effect, &rule.url) {
            (Effect::States(_), _) if is_about_reply => {
                Err(because("read-only and step take a URL pattern alone"))
            }
            (_, None) if !is_about_reply => Err(invalid()),
            _ => Ok(rule),
        }
    }
}

//! Why a request would hit or miss.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crawlcache_core::units::show_duration;
use crawlcache_core::{Action, Decision, Key, KeyPart, Layer, Plan, Reason, Record, Request, Ttl};
use url::{Position, Url};

use crate::store::Read;
use crate::{Cache, Error};

/// How many entries of each nearby URL are compared; in a store without an index, how many in all.
const MOST_CANDIDATES: usize = 2000;

/// What would happen to a request.
#[derive(Debug, Clone)]
pub struct Explanation {
    /// The action and its reason.
    pub decision: Decision,
    /// The request's key.
    pub key: Key,
    /// Its method.
    pub method: String,
    /// Its URL as stored.
    pub url: String,
    /// What else is in its key.
    pub parts: Vec<KeyPart>,
    /// The TTL that applies; `None` if a rule says never to store it.
    pub ttl: Option<Ttl>,
    /// The record under that key, and its age.
    pub stored: Option<(Record, Duration)>,
    /// If there is none, but a copy that came after other steps of a session: what those differ in.
    pub other_steps: Vec<&'static str>,
    /// If there is none: the most similar one, and how its key differs.
    pub nearest: Option<(Record, Vec<Difference>)>,
}

/// One part in which two keys differ.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Difference {
    /// Such as `scheme`, `parameter page` or `header accept-language`.
    pub part: String,
    /// Its value in the request; a secret is a digest.
    pub requested: Option<String>,
    /// Its value in the stored entry.
    pub stored: Option<String>,
}

impl Explanation {
    /// What the caller would see: `hit`, `revalidate`, `miss` or `bypass`.
    pub fn verdict(&self) -> &'static str {
        match self.decision.action {
            Action::Serve => "hit",
            Action::Revalidate => "revalidate",
            Action::Fetch | Action::Fail => "miss",
            Action::Pass => "bypass",
        }
    }

    /// The settings that would make the request a hit, each with the condition on which that is right.
    pub fn remedies(&self) -> Vec<String> {
        let path = Url::parse(&self.url)
            .map_or_default(|url| url.path().to_owned() + url.query().map_or("", |_| "?*"));
        let ignore = |Difference { part, .. }: &Difference| {
            let (option, name) = match part.split_once(' ') {
                Some(("parameter", name)) => ("params", name),
                Some(("header", name)) => ("headers", name),
                Some(("cookie", name)) => ("cookies", name),
                _ if part == "proxy" => {
                    return Some("if the proxies get the same pages, give them one partition".into());
                }
                _ => return None,
            };
            let flag = option.trim_suffix('s');
            Some(format!(
                "if {part} does not change the page, add it to ignore_{option} (--ignore-{flag} {name})"
            ))
        };
        let step = |step: &&str| match step.contains("cookie") {
            true => {
                "if that cookie does not change the page, add its name to ignore_cookies (--ignore-cookie)"
            }
            false => "if the earlier request only asks, add the rule PATTERN=read-only for its URL (--rule)",
        };
        let mut remedies: Vec<String> = match self.decision.reason {
            Reason::Method | Reason::Step | Reason::Repeat
                if self.method == "POST" || self.method == "GET" =>
            {
                vec![format!("if this request only asks, add the rule {path}=read-only (--rule)")]
            }
            Reason::Method => vec![format!("add {} to methods (--methods)", self.method)],
            Reason::Expired => vec!["raise ttl (--ttl)".into()],
            Reason::Sender => vec!["name the user with identity".into()],
            Reason::Steps => self.other_steps.iter().map(step).map(str::to_owned).collect(),
            _ => self.nearest.iter().flat_map(|(_, differences)| differences).filter_map(ignore).collect(),
        };
        remedies.dedup();
        remedies
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let age = self.stored.as_ref().map_or_default(|(_, age)| show_duration(*age));
        let ttl = self.ttl.map_or_default(|ttl| ttl.to_string());
        let why = match self.decision.reason {
            Reason::Fresh => format!("the stored copy is {age} old, within the TTL ({ttl})"),
            Reason::Expired => format!("the stored copy is {age} old, past the TTL ({ttl})"),
            Reason::Offline => format!("offline mode serves the stored copy, which is {age} old"),
            Reason::Refresh => format!("a refresh is asked for; the stored copy is {age} old"),
            Reason::Absent => "nothing is stored under this key".into(),
            Reason::Retry => "a retry never gets the stored copy".into(),
            Reason::Unreadable => "the stored copy cannot be read".into(),
            Reason::Bypass => "the cache is off or bypassed".into(),
            Reason::Method => "this method is not among those that are cached".into(),
            Reason::Uncacheable => "ranges, preconditions and streamed bodies are not cached".into(),
            Reason::Rule => "a rule says never to store this".into(),
            Reason::Login => "a login, and a temporary redirect that a user got, are always fetched".into(),
            Reason::Steps if self.other_steps.is_empty() => {
                "the stored copy was made for a visitor with other cookies".into()
            }
            Reason::Steps => format!(
                "the stored copy is from a session that differs in {}, which may change the page",
                self.other_steps.join(" and ")
            ),
            Reason::Step => "this request changes its session, so the site has to see it".into(),
            Reason::Repeat => "this session has asked for it before, and may get the next page now".into(),
            Reason::Poll => "the reply has been polled, and may have changed".into(),
            Reason::RefusedToken => "the stored copy holds a token that the site has refused".into(),
            Reason::Sender => "code that runs after the cache may change the request".into(),
            Reason::StaleAccepted | Reason::StaleWhileRevalidate => {
                format!("the stored copy is {age} old, and may be served expired")
            }
            other => other.to_string(),
        };
        write!(out, "{}: {why}", self.verdict())?;
        self.remedies().iter().try_for_each(|remedy| write!(out, "\nto hit: {remedy}"))?;
        write!(out, "\nurl: {}\nkey: {}", self.url, self.key)?;
        for KeyPart { name, value } in &self.parts {
            write!(out, "\n  {name}: {value}")?;
        }
        let Some((record, differences)) = &self.nearest else { return Ok(()) };
        write!(out, "\nnearest entry: {}, which differs in", record.url)?;
        for Difference { part, requested, stored } in differences {
            let [requested, stored] = [requested, stored].map(|value| value.as_deref().unwrap_or("(none)"));
            write!(out, "\n  {part}: {requested} in the request, {stored} in the entry")?;
        }
        Ok(())
    }
}

impl Cache {
    /// Says what [`Self::lookup`] would do with a request, and does none of it.
    pub fn explain(&self, request: &Request) -> Result<Explanation, Error> {
        let engine = &self.engine;
        let plan = engine.find(request, Read::INSPECT);
        let other_steps = plan.other_steps();
        let Plan { address, stored, decision, .. } = plan;
        let ttl =
            engine.settings.policy.ttl_of(&address.url, stored.as_ref().map(|entry| &entry.record.head));
        let mut nearest: Option<(Record, Vec<Difference>)> = None;
        if stored.is_none() && other_steps.is_empty() {
            let requested = facts(&address.method, &address.url, &address.parts);
            let nearby = nearby_prefixes(&address.url);
            let mut prefixes: Vec<String> = nearby.iter().map(|(prefix, _)| prefix.clone()).collect();
            if engine.with_store(|store| Ok(store.unindexed().is_some()))? {
                prefixes = vec![String::new()];
            }
            let is_nearby =
                |record: &Record| nearby.iter().any(|(_, page)| record.url.split('?').next() == Some(page));
            for prefix in prefixes {
                for listed in self.entries().list(&[Layer::Http], &[prefix]).take(MOST_CANDIDATES) {
                    let Some(record) = listed?.ok().filter(is_nearby) else { continue };
                    let differences = compare(&requested, &facts(&record.method, &record.url, &record.parts));
                    if nearest.as_ref().is_none_or(|(_, fewest)| differences.len() < fewest.len()) {
                        nearest = Some((record, differences));
                    }
                }
            }
        }
        Ok(Explanation {
            decision: engine.screen(request, &address.url).unwrap_or(decision),
            method: address.method,
            other_steps,
            key: address.key,
            url: address.url,
            parts: address.parts,
            ttl: ttl.map(|ttl| request.control.ttl.unwrap_or(ttl)),
            stored: stored
                .map(|entry| (entry.record.age(engine.now()), entry.record))
                .map(|(age, record)| (record, age)),
            nearest: nearest.filter(|(_, differences)| !differences.is_empty()),
        })
    }
}

/// Where to look for the same page under any query, and under the usual slips: the other scheme,
/// `www.` and a closing slash. Each is a prefix to scan and the URL, without a query, to accept.
fn nearby_prefixes(url: &str) -> Vec<(String, String)> {
    let page = url.split('?').next().unwrap_or(url);
    let (scheme, rest) = page.split_once("://").unwrap_or(("", page));
    let other_scheme = if scheme == "https" { "http" } else { "https" };
    let other_host = rest.strip_prefix("www.").map_or_else(|| format!("www.{rest}"), str::to_owned);
    let other_end = page.strip_suffix('/').map_or_else(|| format!("{page}/"), str::to_owned);
    let pages =
        [page.to_owned(), format!("{other_scheme}://{rest}"), format!("{scheme}://{other_host}"), other_end];
    let both = |page: String| [(page.clone(), page.clone()), (format!("{page}?"), page)];
    std::iter::once((url.to_owned(), page.to_owned())).chain(pages.into_iter().flat_map(both)).collect()
}

fn facts(method: &str, url: &str, parts: &[KeyPart]) -> BTreeMap<String, String> {
    let mut facts = BTreeMap::from([("method".to_owned(), method.to_owned())]);
    if let Ok(url) = Url::parse(url) {
        facts.insert("scheme".into(), url.scheme().into());
        facts.insert("host".into(), url[Position::BeforeHost..Position::AfterPort].into());
        facts.insert("path".into(), url.path().into());
        for parameter in url.query().into_iter().flat_map(|query| query.split('&')) {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, "(no value)"));
            let values = facts.entry(format!("parameter {name}"));
            values.and_modify(|all| *all += &format!(", {value}")).or_insert_with(|| value.into());
        }
    }
    facts.extend(parts.iter().map(|part| (part.name.clone(), part.value.clone())));
    facts
}

fn compare(requested: &BTreeMap<String, String>, stored: &BTreeMap<String, String>) -> Vec<Difference> {
    let parts = requested.keys().chain(stored.keys().filter(|part| !requested.contains_key(*part)));
    let differ = |part: &String| Difference {
        part: part.clone(),
        requested: requested.get(part).cloned(),
        stored: stored.get(part).cloned(),
    };
    parts.filter(|part| requested.get(*part) != stored.get(*part)).map(differ).collect()
}

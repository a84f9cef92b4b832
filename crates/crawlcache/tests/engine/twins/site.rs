//! A random site that keeps state, under random names.

use std::collections::{BTreeMap, HashMap};

use crawlcache::{Reply, Request};
use crawlcache_core::cookies;
use fastrand::Rng;

use crate::support::reply;

pub const VARIABLES: usize = 3;

/// How a request that changes a variable is made.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Way {
    Query,
    QueryThenRedirect,
    PathThenRedirect,
    Post,
    PostThenRedirect,
    PostWithToken,
}

/// Where the site keeps a variable.
#[derive(Debug, Clone, PartialEq)]
enum Place {
    Server,
    Cookie(String),
    SignedCookie(String),
}

#[derive(Debug, Clone)]
pub struct Writer {
    pub way: Way,
    pub path: String,
    pub field: String,
    /// A second field, which changes nothing.
    pub idle_field: Option<String>,
    variable: usize,
    appends: bool,
    renews_id: bool,
    /// Its reply says nothing of what it did.
    is_mute: bool,
}

#[derive(Debug, Clone)]
pub struct Page {
    pub path: String,
    pub is_numbered: bool,
    shows: Vec<usize>,
    /// It shows them only while this variable is set.
    gate: Option<usize>,
}

#[derive(Debug, Clone)]
pub struct Design {
    pub writers: Vec<Writer>,
    pub pages: Vec<Page>,
    pub form: String,
    pub token_field: String,
    pub next: String,
    places: Vec<Place>,
    cookie: String,
    rotating_cookie: Option<String>,
    starts_by_redirect: bool,
    starts_late: bool,
    has_noise: bool,
}

pub fn word(random: &mut Rng) -> String {
    let alphabet: Vec<char> = random
        .choice(["abcdefghijklmnopqrstuvwxyz", "абвгдежзиклмнопрст", "商品検索結果会員店舗"])
        .unwrap()
        .chars()
        .collect();
    (0..random.usize(4..9)).map(|_| alphabet[random.usize(..alphabet.len())]).collect()
}

fn cookie_name(random: &mut Rng) -> String {
    (0..6).map(|_| random.alphabetic()).collect()
}

impl Design {
    pub fn random(random: &mut Rng) -> Self {
        use Way::*;
        let folder = word(random);
        let path = |random: &mut Rng| match random.bool() {
            true => format!("/{folder}/{}", word(random)),
            false => format!("/{}", word(random)),
        };
        let writer = |random: &mut Rng| {
            let way =
                [Query, Query, QueryThenRedirect, PathThenRedirect, Post, PostThenRedirect, PostWithToken];
            let way = random.choice(way).unwrap();
            Writer {
                way,
                path: path(random),
                field: word(random),
                idle_field: (random.u8(..3) == 0).then(|| word(random)),
                variable: random.usize(..VARIABLES),
                appends: way != Query && random.u8(..3) == 0,
                renews_id: way != Query && random.u8(..4) == 0,
                is_mute: random.bool(),
            }
        };
        let page = |random: &mut Rng| Page {
            path: path(random),
            is_numbered: random.bool(),
            shows: (0..VARIABLES).filter(|_| random.u8(..3) == 0).collect(),
            gate: (random.u8(..5) == 0).then(|| random.usize(..VARIABLES)),
        };
        let place = |random: &mut Rng| match random.u8(..5) {
            0 => Place::Cookie(cookie_name(random)),
            1 => Place::SignedCookie(cookie_name(random)),
            _ => Place::Server,
        };
        Self {
            writers: (0..random.usize(1..5)).map(|_| writer(random)).collect(),
            pages: (0..random.usize(2..5)).map(|_| page(random)).collect(),
            form: path(random),
            token_field: word(random),
            next: path(random),
            places: (0..VARIABLES).map(|_| place(random)).collect(),
            cookie: cookie_name(random),
            rotating_cookie: (random.u8(..4) == 0).then(|| cookie_name(random)),
            starts_by_redirect: random.u8(..6) == 0,
            starts_late: random.u8(..4) == 0,
            has_noise: random.u8(..5) == 0,
        }
    }
}

#[derive(Default, Clone)]
struct State {
    variables: [String; VARIABLES],
    token: String,
    position: usize,
}

pub struct Site {
    pub design: Design,
    pub requests: usize,
    sessions: HashMap<String, State>,
    random: Rng,
}

fn hex(text: &str) -> String {
    text.bytes().map(|byte| format!("{byte:02x}")).collect()
}

impl Site {
    pub fn new(design: Design, seed: u64) -> Self {
        Self { design, requests: 0, sessions: HashMap::new(), random: Rng::with_seed(seed) }
    }

    pub fn forget_sessions(&mut self) {
        self.sessions.clear();
    }

    fn token(&mut self) -> String {
        format!("{:032x}", self.random.u128(..))
    }

    /// What comes after `|` in a page differs from one request to the next.
    pub fn answer(&mut self, request: &Request) -> Reply {
        self.requests += 1;
        let design = self.design.clone();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let jar: BTreeMap<_, _> =
            cookies::sent(&request.headers).map(|(name, value)| (text(name), text(value))).collect();
        let path = percent_encoding::percent_decode_str(request.url.path()).decode_utf8_lossy().into_owned();
        let form = url::form_urlencoded::parse(request.body.as_deref().unwrap_or_default());
        let fields: BTreeMap<_, _> = request.url.query_pairs().chain(form).collect();
        let writer =
            design.writers.iter().find(|it| path == it.path || path.starts_with(&format!("{}/", it.path)));
        let mut set: Vec<String> =
            design.rotating_cookie.iter().map(|name| format!("{name}={}", self.token())).collect();
        let known = jar.get(&design.cookie).filter(|id| self.sessions.contains_key(*id)).cloned();
        let mut id = known.clone().unwrap_or_else(|| self.token());
        let mut state =
            self.sessions.remove(&id).unwrap_or_else(|| State { token: self.token(), ..State::default() });
        let mut variables = state.variables.clone();
        for (variable, place) in variables.iter_mut().zip(&design.places) {
            if let Place::Cookie(name) | Place::SignedCookie(name) = place {
                *variable = jar.get(name).map_or_default(|value| value.split('.').next().unwrap().to_owned());
            }
        }

        let (mut status, mut location) = (200, None);
        let mut body = format!("{path} ");
        if known.is_none() && design.starts_by_redirect {
            (status, location) = (307, Some(request.url.to_string()));
        } else if let Some(writer) = writer {
            let value = fields.get(&*writer.field).map_or(path.rsplit('/').next().unwrap(), |it| it);
            if writer.way == Way::PostWithToken
                && fields.get(&*design.token_field).is_none_or(|it| *it != state.token)
            {
                body += "bad token";
            } else {
                let before = if writer.appends { &variables[writer.variable] } else { "" };
                let value = format!("{before}{}", &hex(value)[..2]);
                match &design.places[writer.variable] {
                    Place::Server => state.variables[writer.variable].clone_from(&value),
                    Place::Cookie(name) => set.push(format!("{name}={value}")),
                    Place::SignedCookie(name) => set.push(format!("{name}={value}.{}", self.token())),
                }
                state.position = 0;
                body += if writer.is_mute { "done" } else { &value };
                id = if writer.renews_id { self.token() } else { id };
            }
            if matches!(writer.way, Way::QueryThenRedirect | Way::PathThenRedirect | Way::PostThenRedirect) {
                (status, location) = (303, Some("/".into()));
            }
        } else if path == design.form {
            body += &format!(r#"|<input name="{}" value="{}">"#, design.token_field, state.token);
        } else if path == design.next {
            state.position += 1;
            body += &format!("{} page {}", variables[0], state.position);
        } else if let Some(page) =
            design.pages.iter().find(|it| path == it.path || path.starts_with(&format!("{}/", it.path)))
        {
            let is_open = page.gate.is_none_or(|gate| !variables[gate].is_empty());
            body += &format!(
                "{:?}",
                page.shows.iter().filter(|_| is_open).map(|it| &variables[*it]).collect::<Vec<_>>()
            );
        }
        body += &format!(r#"|<meta content="{}">"#, self.token());
        if design.has_noise {
            body += &format!("See also {}", self.random.u32(..));
        }
        let needs_session = !design.starts_late || design.starts_by_redirect || writer.is_some();
        if known.is_some() || needs_session || path == design.form || path == design.next {
            set.extend((known.as_ref() != Some(&id)).then(|| format!("{}={id}", design.cookie)));
            self.sessions.insert(id, state);
        }
        let set: Vec<String> = set.into_iter().map(|cookie| cookie + "; Path=/").collect();
        let mut headers = vec![("Content-Type", "text/html")];
        headers.extend(
            set.iter().map(|it| ("Set-Cookie", &**it)).chain(location.iter().map(|it| ("Location", &**it))),
        );
        reply(status, &headers, format!("<p>{body}"))
    }
}

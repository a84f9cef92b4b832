//! Random scripts on random sites, each page compared with that of a twin who has no cache.
//!
//! `CRAWLCACHE_CASES=0..100000` runs other cases than the first few hundred.

mod site;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use crawlcache::store::{Change, Page, Read, Scan, Store};
use crawlcache::{
    Body, Cache, CatchUp, Counts, Entry, Error, Head, Jar, Key, Location, Lookup, Request, Settings,
};
use crawlcache_core::cookies;
use fastrand::Rng;
use site::{Design, Site, Way};

#[derive(Debug, Clone)]
enum Act {
    Get(String),
    Write { writer: usize, value: String, idle: usize },
    ClearCookies,
}

struct Client {
    cookies: BTreeMap<Vec<u8>, Vec<u8>>,
    jar: Jar,
}

fn body_of(body: &Body) -> Bytes {
    let (Body::Wire(bytes) | Body::Decoded { bytes, .. }) = body;
    bytes.clone()
}

/// Acts as an adapter does.
fn send(cache: Option<&Cache>, site: &mut Site, request: &Request) -> (Head, Bytes) {
    let mut fetch = match cache.map(|cache| cache.lookup(request)) {
        Some(Lookup::Hit(hit)) => return (hit.entry.record.head, hit.entry.body),
        Some(Lookup::Fetch(fetch)) => fetch,
        _ => {
            let reply = site.answer(request);
            return (reply.head, body_of(&reply.body));
        }
    };
    while let CatchUp::Send(earlier) = fetch.catch_up() {
        assert_eq!(earlier.method, "GET");
        assert!(fetch.caught_up(site.answer(&earlier)).is_none());
    }
    let reply = site.answer(&Request {
        url: fetch.url().unwrap_or(&request.url).clone(),
        headers: request.headers.amended(&fetch.amendments()),
        body: fetch.body().or(request.body.as_ref()).cloned(),
        ..request.clone()
    });
    assert!(fetch.answered(&reply.head).is_none());
    let (mut head, body) = (reply.head.clone(), body_of(&reply.body));
    fetch.owed_cookies().iter().for_each(|line| head.headers.push("Set-Cookie", line));
    fetch.store(reply);
    (head, body)
}

impl Client {
    fn request(
        &mut self,
        cache: Option<&Cache>,
        site: &mut Site,
        target: &str,
        form: Option<String>,
    ) -> String {
        let mut request = Request::get(&format!("https://example.com{target}")).unwrap();
        if let Some(form) = form {
            (request.method, request.body) = ("POST".into(), Some(form.into()));
            request.headers.push("Content-Type", "application/x-www-form-urlencoded");
        }
        (request.control.jar, request.control.catches_up) = (self.jar, true);
        for _ in 0..10 {
            let pairs: Vec<_> =
                self.cookies.iter().map(|(name, value)| [name, &b"="[..], value].concat()).collect();
            request.headers =
                request.headers.amended(&[("Cookie", pairs.join(&b"; "[..]))].into_iter().collect());
            let (head, body) = send(cache, site, &request);
            self.cookies
                .extend(cookies::set(&head.headers).map(|(name, value)| (name.to_vec(), value.to_vec())));
            let Some(url) = head.redirect_target(&request.url) else {
                return String::from_utf8_lossy(&body).into();
            };
            request =
                Request { url, ..if head.status == 307 { request } else { request.without_body("GET") } };
        }
        "a redirect loop".into()
    }

    fn act(&mut self, cache: Option<&Cache>, site: &mut Site, act: &Act) -> String {
        let design = site.design.clone();
        let page = match act {
            Act::Get(target) => self.request(cache, site, target, None),
            Act::ClearCookies => {
                self.cookies.clear();
                String::new()
            }
            Act::Write { writer, value, idle } => {
                let writer = &design.writers[*writer];
                let mut fields = url::form_urlencoded::Serializer::new(String::new());
                fields.append_pair(&writer.field, value);
                fields.extend_pairs(writer.idle_field.iter().map(|name| (name, idle.to_string())));
                if writer.way == Way::PostWithToken {
                    let form = self.request(cache, site, &design.form, None);
                    fields.append_pair(&design.token_field, form.split('"').nth(3).unwrap_or_default());
                }
                let (path, fields) = (&writer.path, fields.finish());
                match writer.way {
                    Way::Query | Way::QueryThenRedirect => {
                        self.request(cache, site, &format!("{path}?{fields}"), None)
                    }
                    Way::PathThenRedirect => self.request(cache, site, &format!("{path}/{value}"), None),
                    _ => self.request(cache, site, path, Some(fields)),
                }
            }
        };
        page.split('|').next().unwrap().to_owned()
    }
}

fn random_act(design: &Design, random: &mut Rng) -> Act {
    match random.u8(..20) {
        0 => Act::Get("/".into()),
        1 if random.u8(..4) == 0 => Act::ClearCookies,
        1 | 2 => Act::Get(design.next.clone()),
        3..9 => Act::Write {
            writer: random.usize(..design.writers.len()),
            value: random.choice(["a", "b", "c", "1", "2", "3"]).unwrap().into(),
            idle: random.usize(..6),
        },
        _ => {
            let page = random.choice(&design.pages).unwrap();
            Act::Get(if page.is_numbered {
                format!("{}/{}", page.path, random.u8(..5))
            } else {
                page.path.clone()
            })
        }
    }
}

/// One store for several runs, which spends no time on compression.
#[derive(Clone, Default)]
struct Shared(Arc<Mutex<HashMap<Key, Entry>>>);

impl Store for Shared {
    fn get(&self, key: &Key, _: Read) -> Result<Option<Entry>, Error> {
        Ok(self.0.lock().unwrap().get(key).cloned())
    }

    fn write(&self, changes: &[Change]) -> Result<(), Error> {
        let mut entries = self.0.lock().unwrap();
        for change in changes {
            match change {
                Change::Put(entry) => entries.insert(change.key(), Entry::clone(entry)),
                Change::Delete(key) => entries.remove(key),
            };
        }
        Ok(())
    }

    fn scan(&self, _: &Scan<'_>) -> Result<Page, Error> {
        Ok(Page::default())
    }

    fn tick(&self, _: &Counts, _: bool) -> Result<(), Error> {
        Ok(())
    }

    fn counts(&self) -> Result<Counts, Error> {
        Ok(Counts::default())
    }

    fn size(&self) -> Result<u64, Error> {
        Ok(0)
    }

    fn compact(&self) -> Result<u64, Error> {
        Ok(0)
    }
}

/// Runs one case. Returns how many GETs an unchanged rerun made, and how many of those were hits; or its story.
fn case(seed: u64) -> Result<[u64; 2], String> {
    let random = &mut Rng::with_seed(seed);
    let design = Design::random(random);
    let [mut plain, mut cached] = [1, 2].map(|seed| Site::new(design.clone(), seed));
    let store = Shared::default();
    let (clients, is_proxied) = (random.usize(1..4), random.u8(..4) == 0);
    let step = |random: &mut Rng| (random.usize(..clients), random_act(&design, random));
    let mut script: Vec<(usize, Act)> = (0..random.usize(4..20)).map(|_| step(random)).collect();
    let (mut story, mut counts) = (format!("case {seed}, proxied: {is_proxied}\n{design:?}"), [0; 2]);
    for run in 0..random.usize(3..7) {
        // Runs resemble each other, or nothing would ever be a hit.
        for _ in 0..if run > 1 { random.usize(1..5) } else { 0 } {
            let (one, other) = (random.usize(..script.len()), random.usize(..script.len()));
            match random.u8(..4) {
                0 => script.swap(one, other),
                1 => script.insert(one, step(random)),
                2 if script.len() > 2 => drop(script.remove(one)),
                _ => script[one] = step(random),
            }
        }
        if random.bool() {
            cached.forget_sessions();
        }
        let now = SystemTime::now() + Duration::from_secs(run as u64);
        let settings = Settings { clock: Arc::new(move || now), ..Settings::default() };
        let cache = Cache::over(Location::Memory, Box::new(store.clone()), settings);
        let client =
            || Client { cookies: BTreeMap::new(), jar: if is_proxied { Jar::Common } else { Jar::own() } };
        let mut twins: Vec<_> = (0..clients).map(|_| [client(), client()]).collect();
        story += &format!("\nrun {run}");
        for (who, act) in &script {
            let ([twin, client], before) = (&mut twins[*who], cached.requests);
            let (expected, got) =
                (twin.act(None, &mut plain, act), client.act(Some(&cache), &mut cached, act));
            story += &format!("\n  {who} {act:?}: {got} ({} sent)", cached.requests - before);
            if got != expected {
                return Err(format!("{story}\n  expected {expected}"));
            }
        }
        if run == 1 {
            counts = [cache.counts().get("hit") + cache.counts().get("miss"), cache.counts().get("hit")];
        }
    }
    Ok(counts)
}

#[test]
fn a_catch_up_goes_on_after_a_redirect_that_only_starts_the_session() {
    for seed in [25_401, 47_655, 51_935, 61_560, 73_154, 97_199] {
        assert_eq!(case(seed).err(), None);
    }
}

#[test]
fn every_page_is_the_one_that_a_client_without_a_cache_gets() {
    let cases = std::env::var("CRAWLCACHE_CASES").unwrap_or("0..150".into());
    let [first, end] =
        cases.split_once("..").map(|(first, end)| [first, end].map(|it| it.parse().unwrap())).unwrap();
    let (mut gets, mut hits, mut wrong) = (0, 0, Vec::new());
    for seed in first..end {
        match case(seed) {
            Ok(counts) => (gets, hits) = (gets + counts[0], hits + counts[1]),
            Err(story) => wrong.push(story),
        }
    }
    println!("{} of {} cases had a wrong page; a rerun hit {hits} of {gets} GETs", wrong.len(), end - first);
    wrong.sort_by_key(|story| story.lines().count());
    assert!(wrong.is_empty(), "{}", wrong[..wrong.len().min(2)].join("\n\n"));
    assert!(hits * 100 >= gets * 90, "a rerun hit only {hits} of {gets} GETs");
}

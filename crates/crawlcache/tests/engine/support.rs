use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use crawlcache::{Cache, Head, Headers, Location, Lookup, Mode, Outcome, Refusal, Reply, Request, Settings};
use tempfile::TempDir;

pub const HOUR: Duration = Duration::from_secs(3600);
pub const CHALLENGE: &str = "<title>Just a moment...</title>";

/// A folder, a clock, and the warnings given.
pub struct World {
    pub folder: TempDir,
    pub warnings: Arc<Mutex<Vec<String>>>,
    now: Arc<Mutex<SystemTime>>,
}

impl World {
    pub fn new() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            warnings: Arc::default(),
            now: Arc::new(Mutex::new(SystemTime::now())),
        }
    }

    pub fn pass(&self, time: Duration) {
        *self.now.lock().unwrap() += time;
    }

    pub fn open(&self) -> Cache {
        self.open_with(|_| {})
    }

    pub fn open_in(&self, mode: Mode) -> Cache {
        self.open_with(|settings| settings.policy.mode = mode)
    }

    pub fn open_with(&self, change: impl FnOnce(&mut Settings)) -> Cache {
        let (now, warnings) = (Arc::clone(&self.now), Arc::clone(&self.warnings));
        let mut settings = Settings {
            clock: Arc::new(move || *now.lock().unwrap()),
            on_warning: Arc::new(move |warning| warnings.lock().unwrap().push(warning.into())),
            ..Settings::default()
        };
        change(&mut settings);
        Cache::open(&Location::Folder(self.folder.path().into()), settings).unwrap()
    }

    pub fn database(&self) -> std::path::PathBuf {
        self.folder.path().join("crawlcache.db")
    }

    pub fn files(&self) -> Vec<std::path::PathBuf> {
        std::fs::read_dir(self.folder.path()).unwrap().map(|file| file.unwrap().path()).collect()
    }

    pub fn packs(&self) -> Vec<std::path::PathBuf> {
        self.files().into_iter().filter(|file| file.extension().is_some_and(|end| end == "pack")).collect()
    }

    pub fn disk_size(&self) -> u64 {
        self.files().iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum()
    }
}

pub fn open_folder(path: &Path) -> Cache {
    Cache::open(&Location::Folder(path.into()), Settings::default()).unwrap()
}

pub fn get(path: &str) -> Request {
    let mut request = Request::get(&format!("https://example.com{path}")).unwrap();
    request.control.catches_up = true;
    request
}

pub fn reply(status: u16, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Reply {
    Reply::new(Head::new(status, headers.iter().copied().collect()), body.as_ref().to_vec())
}

pub fn html(body: impl AsRef<[u8]>) -> Reply {
    reply(200, &[("Content-Type", "text/html")], body)
}

/// A page of a site with a heavy template.
pub fn templated(number: usize) -> String {
    let words = |seed, count| {
        let mut random = fastrand::Rng::with_seed(seed);
        (0..count).map(|_| format!("w{} ", random.u16(..))).collect::<String>()
    };
    format!("<nav>{}</nav><main>{}</main>", words(0, 2000), words(number as u64 + 1, 100))
}

pub fn noise(seed: usize, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

/// What a caller got.
#[derive(Debug)]
pub struct Got {
    pub outcome: Outcome,
    pub head: Head,
    pub body: Vec<u8>,
    pub refusal: Option<Refusal>,
}

impl Got {
    pub fn is(&self, outcome: Outcome, body: impl AsRef<[u8]>) -> bool {
        self.outcome == outcome && self.body == body.as_ref()
    }
}

/// Acts as an adapter does. `origin` gets the conditional headers, and fails with `None`.
pub fn exchange(
    cache: &Cache,
    request: &Request,
    origin: impl FnOnce(Headers) -> Option<Reply>,
) -> Option<Got> {
    let hit = match cache.lookup(request) {
        Lookup::Hit(hit) => hit,
        Lookup::Offline(_) => return None,
        Lookup::Fetch(mut fetch) => match origin(fetch.amendments()) {
            None => fetch.failed()?,
            Some(reply) => match fetch.answered(&reply.head) {
                Some(hit) => hit,
                None => {
                    let (crawlcache::Body::Wire(body) | crawlcache::Body::Decoded { bytes: body, .. }) =
                        &reply.body;
                    let (outcome, head, body) = (fetch.outcome(), reply.head.clone(), body.to_vec());
                    return Some(Got { outcome, head, body, refusal: fetch.store(reply).get().err() });
                }
            },
        },
    };
    Some(Got {
        outcome: hit.outcome,
        head: hit.entry.record.head,
        body: hit.entry.body.into(),
        refusal: None,
    })
}

pub fn ask(cache: &Cache, request: &Request, reply: Reply) -> Got {
    exchange(cache, request, |_| Some(reply)).unwrap()
}

/// The body, if the request is a hit.
pub fn cached(cache: &Cache, request: &Request) -> Option<Vec<u8>> {
    cache.hit(request, true).map(|hit| hit.entry.body.into())
}

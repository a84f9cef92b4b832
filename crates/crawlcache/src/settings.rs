use std::io::Write;
use std::sync::Arc;
use std::time::SystemTime;

use crawlcache_core::codec::Effort;
use crawlcache_core::{Entry, Invalid, KeyRules, Policy, Ttl, units};

/// Says whether to store a reply, given as the entry that it would be.
pub type StoreIf = Arc<dyn Fn(&Entry) -> bool + Send + Sync>;

/// Everything about a cache but its location.
#[derive(Clone)]
pub struct Settings {
    /// Mode, TTL, rules, methods and the body limit.
    pub policy: Policy,
    /// How long a rendered page stays fresh. Without one, for as long as all the replies that it was made from.
    pub page_ttl: Option<Ttl>,
    /// What is added to, or left out of, the key.
    pub key: KeyRules,
    /// Has the last word on each reply that would be stored. It runs on the thread that offers the reply.
    pub store_if: Option<StoreIf>,
    /// The most bytes that the cache may take. The least recently used entries go first.
    pub max_size: Option<u64>,
    /// How many earlier bodies of each entry a folder keeps.
    pub history: u32,
    /// How much CPU to spend on compression.
    pub effort: Effort,
    /// Whether a folder without a cache gets a new one, or is an error.
    pub create: bool,
    /// Gets word of faults, at most once an hour and on any thread. The default prints to standard error.
    pub on_warning: Arc<dyn Fn(&str) + Send + Sync>,
    /// The time by which entries are stamped and judged.
    pub clock: Arc<dyn Fn() -> SystemTime + Send + Sync>,
}

impl Settings {
    /// An empty database and its side files take about half of this.
    pub const SMALLEST_MAX_SIZE: u64 = 250_000;

    pub(crate) fn check(&self) -> Result<(), Invalid> {
        if let Some(size) = self.max_size.filter(|size| *size < Self::SMALLEST_MAX_SIZE) {
            let why = format!("the least is {}", units::show_size(Self::SMALLEST_MAX_SIZE));
            return Err(Invalid::new("max size", &size.to_string(), why));
        }
        let is_method =
            |method: &&String| !method.is_empty() && method.bytes().all(|byte| byte.is_ascii_alphabetic());
        match self.policy.methods.iter().find(|method| !is_method(method)) {
            Some(method) => Err(Invalid::new("methods", method, "use names such as GET and POST")),
            None => Ok(()),
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            policy: Policy::default(),
            page_ttl: None,
            key: KeyRules::default(),
            store_if: None,
            max_size: None,
            history: 1,
            effort: Effort::default(),
            create: true,
            // Not `eprintln!`, which panics when the stream is closed.
            on_warning: Arc::new(|warning| drop(writeln!(std::io::stderr(), "crawlcache: {warning}"))),
            clock: Arc::new(SystemTime::now),
        }
    }
}

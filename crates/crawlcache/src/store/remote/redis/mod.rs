//! Redis and Valkey.

mod cluster;
mod node;

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use crawlcache_core::Key;
use redis::{FromRedisValue, Value, cmd, from_redis_value};
use url::{Host, Url};

use self::cluster::{Cluster, Command};
use self::node::{Address, Dialer, refusal};
use super::backend::{Atomics, Backend, Failure, Listing, Write};
use crate::Counts;
use crate::location::Remote;
use crate::store::Grant;

const DEFAULT_PORT: u16 = 6379;
const PAGE_LENGTH: usize = 1000;
const COUNTS: &str = "counts";
/// Twenty years. Freshness is the reader's to judge; this only lets a server whose policy is
/// `volatile-lru` evict entries, and keep the claims, which have no expiry.
const LIFETIME_SECONDS: u64 = 20 * 365 * 86_400;

/// Answers 0 if another owner has the lease, 2 if anyone had it lately, and otherwise 1.
const TAKE: &str = "local held = redis.call('GET', KEYS[1]) \
    if held and held ~= '' and held ~= ARGV[1] then return 0 end \
    redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) \
    return held and 2 or 1";
/// Leaves a trace for two seconds, which tells the next owner to read the entry again.
const RELEASE: &str =
    "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('SET', KEYS[1], '', 'PX', 2000) end return 0";

pub(super) fn open(remote: &Remote) -> Result<Box<dyn Backend>, String> {
    let others = remote.option("node").map(|node| Url::parse(&format!("redis://{node}")).ok());
    let seeds = [Some(remote.url.clone())].into_iter().chain(others).map(|url| address(&url?));
    let seeds = seeds.collect::<Option<_>>().ok_or("a node is given as HOST:PORT")?;
    let prefix: String = remote.option("prefix").map(|prefix| prefix + ":").collect();
    Ok(Box::new(Redis {
        cluster: Cluster::new(Dialer::new(remote)?, seeds),
        namespace: prefix + "crawlcache:",
    }))
}

fn address(url: &Url) -> Option<Address> {
    let host = match url.host()? {
        Host::Ipv6(address) => address.to_string(),
        other => other.to_string(),
    };
    Some((host, url.port().unwrap_or(DEFAULT_PORT)))
}

struct Redis {
    cluster: Cluster,
    namespace: String,
}

impl Redis {
    fn command(&self, verb: &str, name: &str, arguments: impl redis::ToRedisArgs) -> Command {
        let key = format!("{}{name}", self.namespace);
        Command::new(&key, cmd(verb).arg(&key).arg(arguments))
    }

    fn lease(&self, key: &Key, owner: u64, time: Duration) -> Command {
        let (key, script) =
            (format!("{}lease-{key}", self.namespace), if time.is_zero() { RELEASE } else { TAKE });
        Command::new(&key, cmd("EVAL").arg(script).arg(1).arg(&key).arg(owner).arg(time.as_millis() as u64))
    }

    fn run<T: FromRedisValue>(&self, commands: impl IntoIterator<Item = Command>) -> Result<Vec<T>, Failure> {
        self.cluster.run(&commands.into_iter().collect::<Vec<_>>())?.into_iter().map(read).collect()
    }
}

fn read<T: FromRedisValue>(reply: Value) -> Result<T, Failure> {
    match reply {
        Value::ServerError(error) => Err(refusal(&error)),
        _ => from_redis_value(reply)
            .map_err(|_| Failure::Refused("the server's reply is of the wrong type".into())),
    }
}

impl Backend for Redis {
    fn probe(&self) -> Result<(), Failure> {
        self.cluster.probe()?;
        self.get(vec!["probe".into()]).map(drop)
    }

    fn get(&self, names: Vec<String>) -> Result<Vec<Option<Bytes>>, Failure> {
        let values = self.run(names.iter().map(|name| self.command("GET", name, None::<u8>)))?;
        Ok(values.into_iter().map(|value: Option<Vec<u8>>| value.map(Bytes::from)).collect())
    }

    fn write(&self, writes: Vec<Write>) -> Result<(), Failure> {
        let command = |Write { name, value }| match value {
            Some(value) => self.command("SET", &name, (&value[..], "EX", LIFETIME_SECONDS)),
            None => self.command("DEL", &name, None::<u8>),
        };
        self.run::<()>(writes.into_iter().map(command)).map(drop)
    }

    /// A place in the listing is the number of a primary and its cursor.
    fn list(&self, prefix: &str, after: Option<&str>, limit: Option<usize>) -> Result<Listing, Failure> {
        let (number, cursor) = after.and_then(|after| after.split_once(' ')).unwrap_or(("0", "0"));
        let (number, primaries) = (number.parse::<usize>().unwrap_or_default(), self.cluster.primaries());
        let Some(node) = primaries.get(number) else {
            return Ok(Listing { names: Vec::new(), next: None });
        };
        let mut scan = cmd("SCAN");
        scan.arg(cursor).arg("MATCH").arg(format!("{}{prefix}*", self.namespace));
        scan.arg("COUNT").arg(limit.unwrap_or(PAGE_LENGTH));
        let (cursor, keys): (String, Vec<Vec<u8>>) = read(self.cluster.send(node, &[&scan])?.remove(0))?;

        let is_ours = |name: &&str| name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let names: Vec<&str> = keys
            .iter()
            .filter_map(|key| str::from_utf8(key).ok()?.strip_prefix(&self.namespace))
            .filter(is_ours)
            .collect();
        let sizes = self.run(names.iter().map(|name| self.command("STRLEN", name, None::<u8>)))?;
        let next = match cursor.as_str() {
            "0" => (number + 1 < primaries.len()).then(|| format!("{} 0", number + 1)),
            _ => Some(format!("{number} {cursor}")),
        };
        Ok(Listing { names: names.into_iter().map(str::to_owned).zip(sizes).collect(), next })
    }

    fn disconnect(&self) {
        self.cluster.disconnect();
    }

    fn atomics(&self) -> Option<&dyn Atomics> {
        Some(self)
    }
}

impl Atomics for Redis {
    fn take_lease(&self, key: &Key, owner: u64, time: Duration) -> Result<Grant, Failure> {
        Ok(match self.run::<i64>([self.lease(key, owner, time)])?[..] {
            [0] => Grant::Refused,
            [1] => Grant::First,
            _ => Grant::Next,
        })
    }

    fn set_leases(&self, keys: &[Key], owner: u64, time: Duration) -> Result<(), Failure> {
        self.run::<()>(keys.iter().map(|key| self.lease(key, owner, time))).map(drop)
    }

    fn add_counts(&self, counts: &Counts) -> Result<(), Failure> {
        self.run::<()>(counts.0.iter().map(|counter| self.command("HINCRBY", COUNTS, counter))).map(drop)
    }

    fn counts(&self) -> Result<Counts, Failure> {
        let mut replies = self.run::<BTreeMap<String, u64>>([self.command("HGETALL", COUNTS, None::<u8>)])?;
        Ok(Counts(replies.pop().unwrap_or_default()))
    }
}

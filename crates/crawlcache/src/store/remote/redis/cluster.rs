//! Which server has which key. A single server is a cluster of one.
//!
//! The library's cluster client reconnects to every node on the caller's time, so one node that
//! hangs would hold up the keys of all. Here a lost node costs one wait, and only its own keys.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use redis::{Cmd, Value, cmd, from_redis_value};

use super::node::{Address, Dialer, Node};
use crate::lock;
use crate::store::remote::backend::Failure;

const SLOTS: u16 = 16384;
const MOST_REDIRECTS: usize = 3;

/// A command about one key.
pub(super) struct Command {
    slot: u16,
    command: Cmd,
}

impl Command {
    /// No key of ours has braces, so the whole of it picks the slot.
    pub(super) fn new(key: &str, command: &mut Cmd) -> Self {
        Self {
            slot: crc16::State::<crc16::XMODEM>::calculate(key.as_bytes()) % SLOTS,
            command: std::mem::take(command),
        }
    }
}

pub(super) struct Cluster {
    dialer: Dialer,
    seeds: Vec<Address>,
    nodes: Mutex<BTreeMap<Address, Arc<Node>>>,
    /// Primaries, by the first slot of each of their ranges. Slot 0 is always there.
    owners: Mutex<BTreeMap<u16, Arc<Node>>>,
}

/// One command on its way to one node.
struct Route {
    index: usize,
    node: Arc<Node>,
    /// The key's slot is being moved to this node.
    is_asking: bool,
}

impl Cluster {
    pub(super) fn new(dialer: Dialer, seeds: Vec<Address>) -> Self {
        let cluster = Self { dialer, seeds, nodes: Mutex::default(), owners: Mutex::default() };
        lock(&cluster.owners).insert(0, cluster.node(cluster.seeds[0].clone()));
        cluster
    }

    pub(super) fn primaries(&self) -> Vec<Arc<Node>> {
        let mut primaries: Vec<_> = lock(&self.owners).values().cloned().collect();
        primaries.sort_by(|one, other| one.address.cmp(&other.address));
        primaries.dedup_by(|one, other| one.address == other.address);
        primaries
    }

    /// Sends each command to its key's server, in one round trip for each server. A server that
    /// fails does not keep the others from getting theirs.
    pub(super) fn run(&self, commands: &[Command]) -> Result<Vec<Value>, Failure> {
        let route =
            |(index, it): (usize, &Command)| Route { index, node: self.owner(it.slot), is_asking: false };
        let mut routes: Vec<Route> = commands.iter().enumerate().map(route).collect();
        let (mut replies, mut outcome) = (vec![Value::Nil; commands.len()], Ok(()));
        let asking = cmd("ASKING");
        for _ in 0..=MOST_REDIRECTS {
            routes.sort_by(|one, other| one.node.address.cmp(&other.node.address));
            let mut redirected = Vec::new();
            for group in routes.chunk_by(|one, other| one.node.address == other.node.address) {
                let batch: Vec<&Cmd> = (group.iter())
                    .flat_map(|it| {
                        it.is_asking.then_some(&asking).into_iter().chain([&commands[it.index].command])
                    })
                    .collect();
                let sent = self.send(&group[0].node, &batch).map_err(|failure| outcome = Err(failure));
                let mut answers = sent.unwrap_or_default().into_iter();
                for route in group {
                    let reply = answers.nth(usize::from(route.is_asking)).unwrap_or(Value::Nil);
                    redirected.extend(self.redirect(route, &reply));
                    replies[route.index] = reply;
                }
            }
            if let Some(moved) = redirected.iter().find(|route| !route.is_asking) {
                let _ =
                    self.send(&moved.node, &[&slots_command()]).map(|reply| self.learn(&moved.node, reply));
            }
            routes = redirected;
        }
        outcome.map(|()| replies)
    }

    /// Sends commands to one node, unless it is known to be lost.
    pub(super) fn send(&self, node: &Node, commands: &[&Cmd]) -> Result<Vec<Value>, Failure> {
        let fault = lock(&node.fault).clone();
        fault.map_or_else(|| self.contact(node, commands), Err).map_err(|failure| self.widen(node, failure))
    }

    /// Asks who has which slots now, and checks that each of those answers.
    pub(super) fn probe(&self) -> Result<(), Failure> {
        let mut candidates: Vec<_> = self.seeds.iter().map(|seed| self.node(seed.clone())).collect();
        candidates.extend(self.primaries().into_iter().filter(|node| !self.seeds.contains(&node.address)));
        candidates.sort_by_key(|node| lock(&node.fault).is_some());
        let mut lost = BTreeMap::new();
        for node in &candidates {
            match self.contact(node, &[&slots_command()]) {
                Ok(reply) => {
                    self.learn(node, reply);
                    break;
                }
                Err(failure) if lost.len() + 1 == candidates.len() => return Err(failure),
                Err(failure) => drop(lost.insert(&node.address, failure)),
            }
        }
        let check = |node: &Arc<Node>| {
            let failure =
                lost.get(&node.address).cloned().or_else(|| self.contact(node, &[&cmd("PING")]).err());
            failure.map(|failure| self.widen(node, failure))
        };
        self.primaries().iter().filter_map(check).reduce(|first, _| first).map_or(Ok(()), Err)
    }

    pub(super) fn disconnect(&self) {
        lock(&self.nodes).values().for_each(|node| node.disconnect());
    }

    fn contact(&self, node: &Node, commands: &[&Cmd]) -> Result<Vec<Value>, Failure> {
        let replies = node.send(&self.dialer, commands);
        *lock(&node.fault) = replies.as_ref().err().filter(|it| matches!(it, Failure::Down(_))).cloned();
        replies
    }

    /// What the failure of one node means for the store.
    fn widen(&self, Node { address: (host, port), .. }: &Node, failure: Failure) -> Failure {
        match failure {
            Failure::Down(why) if lock(&self.owners).len() > 1 => {
                Failure::PartlyDown(format!("{host}:{port}: {why}"))
            }
            other => other,
        }
    }

    fn node(&self, address: Address) -> Arc<Node> {
        Arc::clone(
            lock(&self.nodes).entry(address).or_insert_with_key(|address| Node::new(address.clone()).into()),
        )
    }

    /// A node names no host for those that are reached as it is.
    fn neighbour(&self, of: &Node, host: &str, port: u16) -> Arc<Node> {
        self.node((if matches!(host, "" | "?") { of.address.0.clone() } else { host.to_owned() }, port))
    }

    fn owner(&self, slot: u16) -> Arc<Node> {
        Arc::clone(lock(&self.owners).range(..=slot).next_back().expect("slot 0 has an owner").1)
    }

    fn redirect(&self, route: &Route, reply: &Value) -> Option<Route> {
        let Value::ServerError(error) = reply else { return None };
        let target = error.details().filter(|_| matches!(error.code(), "MOVED" | "ASK"))?;
        let (host, port) = target.split_once(' ')?.1.rsplit_once(':')?;
        let node = self.neighbour(&route.node, host, port.parse().ok()?);
        Some(Route { index: route.index, node, is_asking: error.code() == "ASK" })
    }

    /// Takes in a reply to `CLUSTER SLOTS`. A server that is in no cluster has every slot.
    fn learn(&self, teller: &Arc<Node>, mut reply: Vec<Value>) {
        let owner = |range: Vec<Value>| {
            let [first, _last, Value::Array(primary), ..] = &range[..] else { return None };
            let host: Option<String> = from_redis_value(primary.first()?.clone()).ok()?;
            let port = from_redis_value(primary.get(1)?.clone()).ok()?;
            Some((
                from_redis_value(first.clone()).ok()?,
                self.neighbour(teller, &host.unwrap_or_default(), port),
            ))
        };
        let ranges = reply.pop().and_then(|reply| from_redis_value::<Vec<Vec<Value>>>(reply).ok());
        let mut owners: BTreeMap<u16, _> = ranges.into_iter().flatten().filter_map(owner).collect();
        owners.entry(0).or_insert_with(|| Arc::clone(teller));
        *lock(&self.owners) = owners;
    }
}

fn slots_command() -> Cmd {
    cmd("CLUSTER").arg("SLOTS").clone()
}

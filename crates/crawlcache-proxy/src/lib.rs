//! A forward proxy for HTTP and HTTPS, which gives any client the cache.

mod authority;
mod connection;
mod forward;
mod framing;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod hot;
mod incoming;
mod long_bodies;
mod replies;
mod tls;
mod upstream;
mod wire;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use crawlcache::{Cache, Digest, Invalid};
use crawlcache_client::{AsyncCache, Budget, Transport};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use url::Url;
use wildmatch::WildMatch;

pub use self::authority::Authority;
use crate::hot::Hot;
use crate::long_bodies::LongBodies;
use crate::upstream::Upstream;
use crate::wire::Wire;

/// More clients than this wait for their turn.
pub const MOST_CONNECTIONS: usize = 10_000;

/// Settings of a [`Proxy`].
#[derive(Debug, Clone)]
pub struct Options {
    /// Where it listens. Any address but loopback needs a password.
    pub listen: SocketAddr,
    /// What clients must give, with any user name.
    pub password: Option<String>,
    /// Hosts whose traffic is neither decrypted nor cached. A name may hold `*`.
    pub pass_through: Vec<String>,
    /// How origins are reached. The environment's proxy variables never apply, as they may name us.
    pub transport: Transport,
}

impl Options {
    /// Refuses a proxy that would be open to others.
    pub fn check(&self) -> Result<(), Invalid> {
        if self.password.as_deref() == Some("") {
            return Err(Invalid::new("password", "", "it is empty"));
        } else if self.password.is_none() && !self.listen.ip().to_canonical().is_loopback() {
            return Err(Invalid::new(
                "address",
                &self.listen.to_string(),
                "other machines could use it, so it needs a password",
            ));
        }
        Ok(())
    }
}

/// A proxy that has its port, and serves once it is [run](Self::run).
pub struct Proxy {
    listener: TcpListener,
    shared: Arc<Shared>,
}

struct Shared {
    cache: AsyncCache,
    authority: Authority,
    upstream: Upstream,
    hot: Hot,
    long_bodies: LongBodies,
    budget: Budget,
    password: Option<Digest>,
    pass_through: Vec<WildMatch>,
}

impl Shared {
    fn passes_through(&self, url: &Url) -> bool {
        self.pass_through.iter().any(|pattern| pattern.matches(tls::bare_host(url)))
    }
}

impl Proxy {
    /// Takes the port.
    pub async fn bind(cache: Cache, authority: Authority, options: Options) -> io::Result<Self> {
        options.check().map_err(io::Error::other)?;
        let socket = if options.listen.is_ipv4() {
            tokio::net::TcpSocket::new_v4()
        } else {
            tokio::net::TcpSocket::new_v6()
        }?;
        // On Windows this would let another program take the port too.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(options.listen)?;
        let listener = socket.listen(4096)?;
        let shared = Shared {
            upstream: Upstream::new(options.transport, listener.local_addr()?)?,
            budget: Budget::default(),
            cache: AsyncCache::new(cache),
            authority,
            hot: Hot::new(),
            long_bodies: LongBodies::default(),
            password: options.password.map(|password| Digest::of(password.as_bytes())),
            pass_through: options
                .pass_through
                .iter()
                .map(|host| WildMatch::new_case_insensitive(host))
                .collect(),
        };
        Ok(Self { listener, shared: Arc::new(shared) })
    }

    /// Where it listens.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Its certificate authority.
    pub fn authority(&self) -> &Authority {
        &self.shared.authority
    }

    /// Takes clients until the future is dropped.
    pub async fn run(self) {
        let seats = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        while let Ok(seat) = Arc::clone(&seats).acquire_owned().await {
            let Ok((stream, _)) = self.listener.accept().await else {
                // Out of descriptors, most likely, until some connection ends.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let served = connection::serve(
                Arc::clone(&self.shared),
                Wire::new(stream, self.shared.upstream.timeout()),
            );
            tokio::spawn(async move { (served.await, drop(seat)) });
        }
    }
}

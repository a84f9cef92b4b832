//! Connections to origins, directly or through another proxy.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use base64::Engine;
use crawlcache::{Headers, Request, UpstreamProxy};
use crawlcache_client::Transport;
use percent_encoding::percent_decode_str;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_socks::TargetAddr;
use tokio_socks::tcp::Socks5Stream;
use url::{Origin, Position, Url};

use crate::tls::{self, bare_host};
use crate::wire::{Wire, head_bytes, within};

const MOST_IDLE: usize = 256;
const LONGEST_IDLE: Duration = Duration::from_secs(30);
const SOCKS_PORT: u16 = 1080;

pub(crate) struct Upstream {
    transport: Transport,
    connector: TlsConnector,
    own_address: SocketAddr,
    /// The newest last.
    idle: Mutex<VecDeque<(Origin, Instant, Wire)>>,
}

fn port(url: &Url) -> u16 {
    url.port_or_known_default().unwrap_or(SOCKS_PORT)
}

fn credentials(url: &Url) -> Option<(String, String)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    (!url.username().is_empty() || url.password().is_some())
        .then(|| (decode(url.username()), decode(url.password().unwrap_or_default())))
}

fn add_basic(headers: &mut Headers, name: &str, url: &Url) {
    if let Some((user, password)) = credentials(url).filter(|_| headers.get(name).is_none()) {
        let encoded = base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}"));
        headers.push(name, format!("Basic {encoded}"));
    }
}

fn about(what: &str) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{what}: {error}"))
}

impl Upstream {
    pub(crate) fn new(transport: Transport, own_address: SocketAddr) -> io::Result<Self> {
        let connector = tls::connector(transport.accept_invalid_certs)?;
        Ok(Self { transport, connector, own_address, idle: Mutex::default() })
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.transport.timeout
    }

    pub(crate) fn proxy(&self) -> Option<UpstreamProxy> {
        self.transport.proxy.as_ref().map(|url| UpstreamProxy::new(url.as_str()))
    }

    /// The HTTP proxy that takes this URL's requests as they are, without a tunnel.
    fn relay_for(&self, url: &Url) -> Option<&Url> {
        self.transport
            .proxy
            .as_ref()
            .filter(|proxy| proxy.scheme().starts_with("http") && url.scheme() == "http")
    }

    pub(crate) fn request_bytes(&self, request: &Request, path: &str, mut headers: Headers) -> Vec<u8> {
        let (url, mut target) = (&request.url, String::new());
        let authority = &url[Position::BeforeHost..Position::AfterPort];
        if headers.get("host").is_none() {
            headers.push("Host", authority);
        }
        add_basic(&mut headers, "Authorization", url);
        if let Some(proxy) = self.relay_for(url) {
            add_basic(&mut headers, "Proxy-Authorization", proxy);
            target = format!("http://{authority}");
        }
        head_bytes(&[format!("{} {target}{path} HTTP/1.1", request.method).as_bytes()], &headers)
    }

    pub(crate) fn idle(&self, url: &Url) -> Option<Wire> {
        let (origin, mut pool) = (url.origin(), self.pool());
        loop {
            let index = pool.iter().rposition(|(each, ..)| *each == origin)?;
            let (.., mut wire) = pool.remove(index)?;
            if wire.is_idle() {
                return Some(wire);
            }
        }
    }

    pub(crate) fn keep(&self, url: &Url, mut wire: Wire) {
        if wire.unread.is_empty() {
            wire.unread = Default::default();
            self.pool().push_back((url.origin(), Instant::now(), wire));
        }
    }

    fn pool(&self) -> MutexGuard<'_, VecDeque<(Origin, Instant, Wire)>> {
        let mut pool = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        while pool.len() > MOST_IDLE
            || pool.front().is_some_and(|(_, since, _)| since.elapsed() > LONGEST_IDLE)
        {
            pool.pop_front();
        }
        pool
    }

    /// A new connection that takes requests for `url`.
    pub(crate) async fn connect(&self, url: &Url) -> io::Result<Wire> {
        match self.relay_for(url) {
            Some(proxy) => self.reach_proxy(proxy).await,
            None => self.secure(url, self.tunnel(url).await?).await,
        }
    }

    /// A bare connection to the host and port of `url`.
    pub(crate) async fn tunnel(&self, url: &Url) -> io::Result<Wire> {
        let Some(proxy) = &self.transport.proxy else { return self.dial(url).await };
        let wire = self.reach_proxy(proxy).await?;
        let opened = async {
            if proxy.scheme().starts_with("socks") {
                self.by_socks(proxy, wire, url).await
            } else {
                by_connect(proxy, wire, url).await
            }
        };
        within(self.timeout(), opened).await.map_err(about("the upstream proxy"))
    }

    async fn reach_proxy(&self, proxy: &Url) -> io::Result<Wire> {
        async { self.secure(proxy, self.dial(proxy).await?).await }.await.map_err(about("the upstream proxy"))
    }

    async fn by_socks(&self, proxy: &Url, wire: Wire, url: &Url) -> io::Result<Wire> {
        let target = match url.domain() {
            Some(domain) if proxy.scheme() == "socks5h" => TargetAddr::Domain(domain.into(), port(url)),
            _ => TargetAddr::Ip(*self.addresses(url).await?.first().ok_or(io::ErrorKind::HostUnreachable)?),
        };
        let stream = match credentials(proxy) {
            Some((user, password)) => {
                Socks5Stream::connect_with_password_and_socket(wire, target, &user, &password).await
            }
            None => Socks5Stream::connect_with_socket(wire, target).await,
        };
        Ok(stream.map_err(io::Error::other)?.into_inner())
    }

    async fn addresses(&self, url: &Url) -> io::Result<Vec<SocketAddr>> {
        match self.transport.resolve.iter().find(|each| each.applies_to(url)) {
            Some(resolve) => Ok(vec![resolve.address]),
            None => Ok(tokio::net::lookup_host((bare_host(url), port(url))).await?.collect()),
        }
    }

    async fn dial(&self, url: &Url) -> io::Result<Wire> {
        let connected = async { TcpStream::connect(&self.addresses(url).await?[..]).await };
        let stream = within(self.timeout(), connected).await.map_err(about("cannot connect"))?;
        let (own, peer, local) = (self.own_address, stream.peer_addr()?, stream.local_addr()?);
        let is_this_machine = peer.ip() == local.ip() || peer.ip().to_canonical().is_loopback();
        if peer.port() == own.port()
            && (peer.ip().to_canonical() == own.ip() || (own.ip().is_unspecified() && is_this_machine))
        {
            return Err(io::Error::new(io::ErrorKind::Deadlock, "that is this proxy, which would loop"));
        }
        stream.set_nodelay(true)?;
        Ok(Wire::new(stream, self.timeout()))
    }

    async fn secure(&self, url: &Url, wire: Wire) -> io::Result<Wire> {
        if url.scheme() != "https" {
            return Ok(wire);
        }
        let name = bare_host(url).to_owned().try_into().map_err(io::Error::other)?;
        let stream =
            within(self.timeout(), self.connector.connect(name, wire)).await.map_err(about("TLS failed"))?;
        Ok(Wire::new(stream, self.timeout()))
    }
}

async fn by_connect(proxy: &Url, mut wire: Wire, url: &Url) -> io::Result<Wire> {
    let target = format!("{}:{}", url.host_str().unwrap_or_default(), port(url));
    let mut headers = Headers::from_iter([("Host", &target)]);
    add_basic(&mut headers, "Proxy-Authorization", proxy);
    wire.send(&head_bytes(&[format!("CONNECT {target} HTTP/1.1").as_bytes()], &headers)).await?;
    match wire.reply_head().await?.status {
        200..300 => Ok(wire),
        status => Err(io::Error::other(format!("it refused the tunnel with status {status}"))),
    }
}

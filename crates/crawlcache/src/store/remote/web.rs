//! What the services that speak HTTP share: a thread that runs their requests, many at once.

use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::oneshot;

use super::backend::{Backend, Failure, Listing, Write};
use crate::lock;

/// Goes before every name, so that nothing else in a bucket or store is taken for ours.
pub(super) const NAMESPACE: &str = "crawlcache-";
/// The most that either service lists at once.
const PAGE_LENGTH: usize = 1000;
const AT_ONCE: usize = 32;
/// In bytes a second. An upload shows no progress, so it gets as long as it would take at this rate.
const SLOWEST_UPLOAD: f64 = 100_000.0;

pub(super) type Answer<T> = Result<T, Failure>;

/// A client of one service. Its methods are those of [`Backend`], for one name at a time.
pub(super) trait Client: Sized + Send + Sync + 'static {
    /// What outlasts a client, which is made anew after each `fork`.
    type Config: Send + Sync;

    fn new(config: &Self::Config) -> Answer<Self>;
    fn probe(&self) -> impl Future<Output = Answer<()>> + Send;
    fn get(&self, name: String) -> impl Future<Output = Answer<Option<Bytes>>> + Send;
    fn write(&self, write: Write) -> impl Future<Output = Answer<()>> + Send;
    fn list(
        &self,
        prefix: String,
        after: Option<String>,
        limit: usize,
    ) -> impl Future<Output = Answer<Listing>> + Send;
}

pub(super) struct Web<C: Client> {
    config: C::Config,
    session: Mutex<Option<Arc<Session<C>>>>,
}

type Session<C> = (Arc<C>, Reactor);

impl<C: Client> Web<C> {
    pub(super) fn new(config: C::Config) -> Self {
        Self { config, session: Mutex::default() }
    }

    fn run<T, F>(&self, work: impl FnOnce(Arc<C>) -> F) -> Answer<T>
    where
        T: Send + 'static,
        F: Future<Output = Answer<T>> + Send + 'static,
    {
        let session = match &mut *lock(&self.session) {
            Some(session) => Arc::clone(session),
            vacant => Arc::clone(vacant.insert(Arc::new((C::new(&self.config)?.into(), Reactor::start()?)))),
        };
        // Not `block_on`, which panics if the caller is itself on a runtime.
        let (sender, receiver) = mpsc::sync_channel(1);
        let work = work(Arc::clone(&session.0));
        session.1.handle.spawn(async move { drop(sender.send(work.await)) });
        receiver.recv().unwrap_or_else(|_| Err(Failure::Refused("the client failed unexpectedly".into())))
    }
}

impl<C: Client> Backend for Web<C> {
    fn probe(&self) -> Answer<()> {
        self.run(|client| async move { client.probe().await })
    }

    fn get(&self, names: Vec<String>) -> Answer<Vec<Option<Bytes>>> {
        self.run(|client| async move {
            stream::iter(names).map(|name| client.get(name)).buffered(AT_ONCE).try_collect().await
        })
    }

    fn write(&self, writes: Vec<Write>) -> Answer<()> {
        self.run(|client| async move {
            let mut answers = stream::iter(writes).map(|write| client.write(write)).buffer_unordered(AT_ONCE);
            let mut outcome = Ok(());
            while let Some(answer) = answers.next().await {
                match answer {
                    Err(Failure::Refused(_)) => outcome = answer,
                    _ => answer?,
                }
            }
            outcome
        })
    }

    fn list(&self, prefix: &str, after: Option<&str>, limit: Option<usize>) -> Answer<Listing> {
        let (prefix, after) = (prefix.to_owned(), after.map(str::to_owned));
        self.run(|client| async move { client.list(prefix, after, limit.unwrap_or(PAGE_LENGTH)).await })
    }

    fn disconnect(&self) {
        let session = lock(&self.session).take();
        drop(session);
    }
}

/// A runtime on a thread of its own, which ends with this.
struct Reactor {
    handle: tokio::runtime::Handle,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Reactor {
    fn start() -> Answer<Self> {
        let failed = |error: std::io::Error| Failure::Down(error.to_string());
        let ((stop, stopped), (ready, handle)) = (oneshot::channel(), mpsc::sync_channel(1));
        let run = move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let _ = ready.send(Ok(runtime.handle().clone()));
                let _ = runtime.block_on(stopped);
                // Long enough for idle threads to end, but not for a name look-up that hangs.
                runtime.shutdown_timeout(Duration::from_millis(100));
            }
            Err(error) => drop(ready.send(Err(error))),
        };
        let thread = std::thread::Builder::new().name("crawlcache-web".into()).spawn(run).map_err(failed)?;
        let handle = handle.recv().map_err(std::io::Error::other).flatten().map_err(failed)?;
        Ok(Self { handle, running: Some((stop, thread)) })
    }
}

impl Drop for Reactor {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// An HTTP client for the service at `endpoint`. A crawler's proxy variables often name a stranger's
/// proxy, so they apply only if TLS hides the credentials from it.
pub(super) fn http_client(endpoint: &str) -> Answer<reqwest::Client> {
    let builder = reqwest::Client::builder()
        .user_agent(concat!("crawlcache/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .http1_only();
    let builder = if endpoint.starts_with("http:") { builder.no_proxy() } else { builder };
    builder.build().map_err(|error| Failure::Denied(innermost(&error)))
}

/// Waits for an answer to a request that uploads `size` bytes.
pub(super) async fn within<T>(timeout: Duration, size: usize, answer: impl Future<Output = T>) -> Answer<T> {
    let time = timeout + Duration::from_secs_f64(size as f64 / SLOWEST_UPLOAD);
    tokio::time::timeout(time, answer).await.map_err(|_| Failure::timeout(time))
}

/// Reads a body of any length, as long as it keeps coming.
pub(super) async fn read_body<E: std::error::Error + 'static>(
    timeout: Duration,
    pieces: impl Stream<Item = Result<Bytes, E>>,
) -> Answer<Bytes> {
    let (mut pieces, mut body) = (std::pin::pin!(pieces), Vec::new());
    while let Some(piece) = within(timeout, 0, pieces.next()).await? {
        body.extend_from_slice(&piece.map_err(|error| Failure::Down(innermost(&error)))?);
    }
    Ok(body.into())
}

/// The error that says what happened. Those around it show the URL, which may be a signed one.
pub(super) fn innermost(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

//! Carrying out a catch-up on tokio.

use std::time::Duration;

use crawlcache::{CatchUp, Fetch, Hit, Reply, Request};

const PAUSE: Duration = Duration::from_millis(5);

/// Has `send` make the requests that the site must see before that of `fetch`. If the site fails on one,
/// returns its reply, which the caller is to get.
pub async fn catch_up<E, Sending: Future<Output = Result<Reply, E>>>(
    fetch: &mut Fetch,
    mut send: impl FnMut(Request) -> Sending,
) -> Result<Option<Box<Hit>>, E> {
    loop {
        match fetch.catch_up() {
            CatchUp::Done => return Ok(None),
            CatchUp::Wait => tokio::time::sleep(PAUSE).await,
            CatchUp::Send(earlier) => {
                if let Some(failure) = fetch.caught_up(send(*earlier).await?) {
                    return Ok(Some(failure));
                }
            }
        }
    }
}

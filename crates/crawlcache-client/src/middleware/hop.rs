//! One request of a chain, through the cache.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use crawlcache::{Control, Hit, Lookup, Reply};
use http::{Extensions, HeaderName, HeaderValue, StatusCode, Version};
use hyper::body::{Body as HttpBody, Frame, SizeHint};
use hyper::ext::ReasonPhrase;
use reqwest::{Body, Request, Response, ResponseBuilderExt};
use reqwest_middleware::{Error, Next};
use url::Url;

use super::{CacheInfo, CacheMiddleware};
use crate::catch_up;
use crate::fetch::head_of;
use crate::recording::Recording;

const LONGEST_REDIRECT_BODY: usize = 1 << 20;

impl CacheMiddleware {
    pub(super) async fn hop(
        &self,
        mut request: Request,
        control: &Control,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        let mut url = request.url().clone();
        url.set_fragment(None);
        let asked = crawlcache::Request {
            headers: request.headers().iter().collect(),
            body: request.body().map_or(Some(&[][..]), Body::as_bytes).map(Bytes::copy_from_slice),
            control: Control {
                proxy: control.proxy.clone().or_else(|| self.proxies.for_url(&url)),
                ..control.clone()
            },
            ..crawlcache::Request::new(request.method().as_str(), url.clone())
        };
        let mut fetch = match self.cache.lookup(&asked).await {
            Lookup::Hit(hit) => return Ok(replay(*hit, url)),
            Lookup::Offline(miss) => return Err(Error::middleware(miss)),
            Lookup::Fetch(fetch) => fetch,
        };
        let timeout = request.timeout().copied();
        let send = |earlier| download(earlier, timeout, extensions.clone(), next.clone());
        match catch_up(&mut fetch, send).await {
            Ok(None) => {}
            Ok(Some(failure)) => return Ok(replay(*failure, url)),
            Err(error) => return fetch.failed().map(|hit| replay(*hit, url)).ok_or(error),
        }
        fetch.url().into_iter().for_each(|url| request.url_mut().clone_from(url));
        fetch.body().into_iter().for_each(|body| *request.body_mut() = Some(body.clone().into()));
        for (name, value) in fetch.amendments().iter().filter_map(line) {
            if value.is_empty() {
                request.headers_mut().remove(name)
            } else {
                request.headers_mut().insert(name, value)
            };
        }
        let mut response = match next.run(request, extensions).await {
            Ok(response) => response,
            Err(error) => return fetch.failed().map(|hit| replay(*hit, url)).ok_or(error),
        };
        let head = head_of(&response);
        if let Some(hit) = fetch.answered(&head) {
            return Ok(replay(*hit, url));
        }
        for owed in fetch.owed_cookies().iter().filter_map(|line| HeaderValue::from_bytes(line).ok()) {
            response.headers_mut().append(http::header::SET_COOKIE, owed);
        }
        let info = CacheInfo { outcome: fetch.outcome(), reason: fetch.reason(), age: Duration::ZERO };
        let mut recording = Recording::begin(fetch, &head, &self.budget);
        let mut response = http::Response::from(response).map(|body| {
            if body.is_end_stream() {
                recording.finish();
            }
            Body::wrap(Recorded { body, recording })
        });
        response.extensions_mut().insert(info);
        Ok(at(url, response))
    }
}

/// The whole reply to a request of a catch-up.
async fn download(
    earlier: crawlcache::Request,
    timeout: Option<Duration>,
    mut extensions: Extensions,
    next: Next<'_>,
) -> Result<Reply, Error> {
    let mut request = Request::new(earlier.method.parse().map_err(Error::middleware)?, earlier.url);
    *request.headers_mut() = earlier.headers.iter().filter_map(line).collect();
    *request.body_mut() = earlier.body.filter(|body| !body.is_empty()).map(Body::from);
    *request.timeout_mut() = timeout;
    let response = next.run(request, &mut extensions).await?;
    Ok(Reply::new(head_of(&response), response.bytes().await?))
}

fn line((name, value): (&[u8], &[u8])) -> Option<(HeaderName, HeaderValue)> {
    HeaderName::from_bytes(name).ok().zip(HeaderValue::from_bytes(value).ok())
}

fn replay(hit: Hit, url: Url) -> Response {
    let head = hit.entry.record.head;
    let mut response = http::Response::new(Body::from(hit.entry.body));
    *response.status_mut() = StatusCode::from_u16(head.status).unwrap_or(StatusCode::BAD_GATEWAY);
    *response.version_mut() = match head.version.as_str() {
        "HTTP/1.0" => Version::HTTP_10,
        "HTTP/2" => Version::HTTP_2,
        _ => Version::HTTP_11,
    };
    *response.headers_mut() = head.headers.iter().filter_map(line).collect();
    if let Ok(phrase) = ReasonPhrase::try_from(head.reason_phrase()) {
        response.extensions_mut().insert(phrase);
    }
    response.extensions_mut().insert(CacheInfo { outcome: hit.outcome, reason: hit.reason, age: hit.age });
    at(url, response)
}

/// reqwest takes a response's URL from an extension that only a builder can make.
fn at(url: Url, mut response: http::Response<Body>) -> Response {
    let mut builder = http::Response::builder().url(url);
    response.extensions_mut().extend(builder.extensions_mut().map_or_default(std::mem::take));
    response.into()
}

pub(super) async fn drain(mut response: Response) {
    let mut read = 0;
    while read < LONGEST_REDIRECT_BODY
        && let Ok(Some(piece)) = response.chunk().await
    {
        read += piece.len();
    }
}

struct Recorded {
    body: Body,
    recording: Recording,
}

impl HttpBody for Recorded {
    type Data = Bytes;
    type Error = reqwest::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<reqwest::Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        match &frame {
            Some(Ok(frame)) => frame.data_ref().into_iter().for_each(|piece| self.recording.add(piece)),
            Some(Err(_)) => self.recording.abandon(),
            None => self.recording.finish(),
        }
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

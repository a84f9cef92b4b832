//! A key-value store through version 2 of Apify's REST API.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use reqwest::{Method, RequestBuilder, StatusCode, header};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::CONTENT_TYPE;
use crate::location::Remote;
use crate::lock;
use crate::store::remote::backend::{Failure, Listing, Write};
use crate::store::remote::web::{self, Answer, Client, NAMESPACE, within};

/// After a 429 Apify asks for a random wait of one to two times this, doubled at each retry.
const RATE_LIMIT_PAUSE: Duration = Duration::from_millis(500);
const RATE_LIMIT_RETRIES: u32 = 4;
/// Other failures are retried quickly, since the origin can answer in the store's place.
const FAILURE_PAUSE: Duration = Duration::from_millis(50);
const FAILURE_RETRIES: u32 = 2;

#[derive(Clone)]
pub(super) struct Config {
    stores: Url,
    name: String,
    token: String,
    timeout: Duration,
    /// The store's id, as of the last probe.
    id: Arc<Mutex<String>>,
}

impl Config {
    pub(super) fn new(remote: &Remote) -> Result<Self, String> {
        let base = remote.variable("APIFY_API_BASE_URL").unwrap_or("https://api.apify.com");
        let stores = Url::parse(&format!("{}/v2/key-value-stores", base.trim_end_matches('/'))).ok();
        let token = remote.variable("APIFY_TOKEN").ok_or("APIFY_TOKEN is not set")?.trim();
        Ok(Self {
            stores: (stores.filter(|url| matches!(url.scheme(), "http" | "https")))
                .ok_or("APIFY_API_BASE_URL must be an http:// or https:// URL")?,
            name: remote.name().to_owned(),
            token: (token.bytes().all(|byte| byte.is_ascii_graphic()).then(|| token.to_owned()))
                .ok_or("APIFY_TOKEN has characters that no token has")?,
            timeout: remote.timeout,
            id: Arc::default(),
        })
    }
}

pub(super) struct Api {
    http: reqwest::Client,
    config: Config,
}

struct Reply {
    status: StatusCode,
    location: Option<Url>,
    body: Bytes,
}

#[derive(Deserialize)]
struct Data<T> {
    data: T,
}

#[derive(Deserialize)]
struct StoreInfo {
    id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Keys {
    items: Vec<KeyInfo>,
    is_truncated: bool,
    next_exclusive_start_key: Option<String>,
}

#[derive(Deserialize)]
struct KeyInfo {
    key: String,
    size: u64,
}

impl Reply {
    fn success(self) -> Answer<Bytes> {
        if self.status.is_success() {
            return Ok(self.body);
        }
        let error: serde_json::Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let kind = error["error"]["type"].as_str().or(self.status.canonical_reason()).unwrap_or_default();
        let why = format!("Apify answered {} {}", self.status.as_u16(), kind.escape_debug());
        Err(match self.status.as_u16() {
            401 | 403 => Failure::Denied(why + ": check APIFY_TOKEN and what it allows"),
            // A store that was dropped is made again by the next probe.
            404 | 408 | 429 | 500.. => Failure::Down(why),
            _ => Failure::Refused(why),
        })
    }

    fn data<T: DeserializeOwned>(self) -> Answer<T> {
        let data = serde_json::from_slice(&self.success()?).map(|Data { data }| data);
        data.map_err(|_| Failure::Down("the reply is not one of Apify's".into()))
    }
}

impl Api {
    /// A request for `path` within the store, or without one for the list of stores.
    fn request(&self, method: Method, path: Option<&str>, query: &[(&str, &str)]) -> RequestBuilder {
        let mut url = self.config.stores.clone();
        if let Some(path) = path {
            url.set_path(&format!("{}/{}/{path}", url.path(), lock(&self.config.id)));
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        self.http.request(method, url).bearer_auth(&self.config.token)
    }

    fn record(&self, method: Method, name: &str) -> RequestBuilder {
        self.request(method, Some(&format!("records/{NAMESPACE}{name}")), &[])
    }

    /// Sends a request with a body of `size` bytes, again if need be. A timeout is not retried.
    async fn send(&self, size: usize, request: impl Fn() -> RequestBuilder) -> Answer<Reply> {
        let (mut limited, mut failed) = (0, 0);
        loop {
            let sent = within(self.config.timeout, size, request().send()).await?;
            let status = sent.as_ref().ok().map(reqwest::Response::status);
            let (retries, most, pause) = match status {
                Some(StatusCode::TOO_MANY_REQUESTS) => (&mut limited, RATE_LIMIT_RETRIES, RATE_LIMIT_PAUSE),
                _ => (&mut failed, FAILURE_RETRIES, FAILURE_PAUSE),
            };
            let reply = match sent {
                Ok(response) => Ok(self.read(response).await?),
                Err(error) => Err(Failure::Down(web::innermost(&error.without_url()))),
            };
            if *retries == most || status.is_some_and(|status| !matches!(status.as_u16(), 429 | 500..)) {
                return reply;
            }
            tokio::time::sleep((pause * (1 << *retries)).mul_f64(1.0 + fastrand::f64())).await;
            *retries += 1;
        }
    }

    async fn read(&self, response: reqwest::Response) -> Answer<Reply> {
        let status = response.status();
        let location = (response.headers().get(header::LOCATION).filter(|_| status.is_redirection()))
            .and_then(|location| response.url().join(location.to_str().ok()?).ok());
        Ok(Reply {
            status,
            location,
            body: web::read_body(self.config.timeout, response.bytes_stream()).await?,
        })
    }
}

impl Client for Api {
    type Config = Config;

    fn new(config: &Config) -> Answer<Self> {
        Ok(Self { http: web::http_client(config.stores.as_str())?, config: config.clone() })
    }

    async fn probe(&self) -> Answer<()> {
        let open = || {
            self.request(Method::POST, None, &[("name", &self.config.name)]).header(header::CONTENT_LENGTH, 0)
        };
        let store: StoreInfo = self.send(0, open).await?.data().map_err(|failure| match failure {
            Failure::Refused(why) => Failure::Denied(why),
            other => other,
        })?;
        *lock(&self.config.id) = store.id;
        Ok(())
    }

    async fn get(&self, name: String) -> Answer<Option<Bytes>> {
        let mut reply = self.send(0, || self.record(Method::GET, &name)).await?;
        // The URL is signed, and its server must not see the token.
        if let Some(signed) = reply.location.take() {
            reply = self.send(0, || self.http.get(signed.clone())).await?;
        }
        if reply.status == StatusCode::NOT_FOUND { Ok(None) } else { reply.success().map(Some) }
    }

    async fn write(&self, Write { name, value, .. }: Write) -> Answer<()> {
        let request = || match &value {
            Some(value) => {
                self.record(Method::PUT, &name).header(header::CONTENT_TYPE, CONTENT_TYPE).body(value.clone())
            }
            None => self.record(Method::DELETE, &name),
        };
        let reply = self.send(value.as_ref().map_or(0, Bytes::len), request).await?;
        if value.is_none() && reply.status == StatusCode::NOT_FOUND {
            Ok(())
        } else {
            reply.success().map(drop)
        }
    }

    async fn list(&self, prefix: String, after: Option<String>, limit: usize) -> Answer<Listing> {
        let (prefix, limit) = (format!("{NAMESPACE}{prefix}"), limit.to_string());
        let mut query = vec![("prefix", prefix.as_str()), ("limit", &limit)];
        query.extend(after.as_deref().map(|after| ("exclusiveStartKey", after)));
        let keys: Keys = self.send(0, || self.request(Method::GET, Some("keys"), &query)).await?.data()?;
        let names = keys
            .items
            .iter()
            .filter_map(|item| Some((item.key.strip_prefix(NAMESPACE)?.to_owned(), item.size)));
        Ok(Listing {
            names: names.collect(),
            next: keys.next_exclusive_start_key.filter(|_| keys.is_truncated),
        })
    }
}

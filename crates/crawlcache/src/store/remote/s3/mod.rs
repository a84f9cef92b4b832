//! S3, and the servers that speak its protocol.

mod profile;

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::client::{HttpClient, HttpConnector};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{ClientOptions, ObjectStoreExt, RetryConfig};

use super::backend::{Backend, Failure, Listing, Write};
use super::web::{self, Answer, Client, NAMESPACE, Web, within};
use crate::location::Remote;

pub(super) fn open(remote: &Remote) -> Result<Box<dyn Backend>, String> {
    let folder = Path::from_url_path(remote.url.path()).map_err(|error| error.to_string())?;
    let config = Config {
        bucket: remote.name().to_owned(),
        prefix: format!("{folder}/{NAMESPACE}").trim_start_matches('/').to_owned(),
        variables: profile::complete(remote)?,
        timeout: remote.timeout,
    };
    Ok(Box::new(Web::<Bucket>::new(config)))
}

struct Config {
    bucket: String,
    prefix: String,
    variables: BTreeMap<String, String>,
    timeout: Duration,
}

struct Bucket {
    s3: AmazonS3,
    prefix: String,
    timeout: Duration,
}

#[derive(Debug)]
struct Connector(reqwest::Client);

impl HttpConnector for Connector {
    fn connect(&self, _options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

impl Bucket {
    fn path(&self, name: &str) -> Answer<Path> {
        Path::parse(format!("{}{name}", self.prefix)).map_err(|error| Failure::Refused(error.to_string()))
    }
}

impl Client for Bucket {
    type Config = Config;

    fn new(config: &Config) -> Answer<Self> {
        let mut builder = AmazonS3Builder::new();
        // In this order `AWS_REGION` overrules `AWS_DEFAULT_REGION`.
        for (name, value) in &config.variables {
            if let Ok(setting) = name.to_ascii_lowercase().parse() {
                builder = builder.with_config(setting, value);
            }
        }
        builder = builder
            .with_bucket_name(&config.bucket)
            .with_retry(RetryConfig {
                max_retries: 2,
                retry_timeout: config.timeout,
                ..RetryConfig::default()
            })
            // Not every server has it, and single deletes keep up with reading what to delete.
            .with_disable_bulk_delete(true);
        let build = |builder: AmazonS3Builder, endpoint| {
            let builder = builder.with_http_connector(Connector(web::http_client(endpoint)?));
            builder.build().map_err(|error| Failure::Denied(web::innermost(&error)))
        };
        // One builder has one client for both, and the bucket's may use a proxy.
        if let Some(endpoint) = profile::credentials_endpoint(&config.variables) {
            let credentials = build(builder.clone(), endpoint)?.credentials().clone();
            builder = builder.with_credentials(credentials);
        }
        let s3 = build(builder, profile::endpoint(&config.variables))?;
        Ok(Self { s3, prefix: config.prefix.clone(), timeout: config.timeout })
    }

    async fn probe(&self) -> Answer<()> {
        self.list(String::new(), None, 1).await.map(drop).map_err(|failure| match failure {
            Failure::Refused(why) => Failure::Denied(why),
            other => other,
        })
    }

    async fn get(&self, name: String) -> Answer<Option<Bytes>> {
        match within(self.timeout, 0, self.s3.get(&self.path(&name)?)).await? {
            Ok(object) => web::read_body(self.timeout, object.into_stream()).await.map(Some),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(failure(&error)),
        }
    }

    async fn write(&self, write: Write) -> Answer<()> {
        let path = self.path(&write.name)?;
        let outcome = match write.value {
            Some(value) => {
                within(self.timeout, value.len(), self.s3.put(&path, value.into())).await?.map(drop)
            }
            None => match within(self.timeout, 0, self.s3.delete(&path)).await? {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                other => other,
            },
        };
        outcome.map_err(|error| failure(&error))
    }

    async fn list(&self, prefix: String, after: Option<String>, limit: usize) -> Answer<Listing> {
        let options = PaginatedListOptions { page_token: after, max_keys: Some(limit), ..Default::default() };
        let prefix = format!("{}{prefix}", self.prefix);
        let page = within(self.timeout, 0, self.s3.list_paginated(Some(&prefix), options)).await?;
        let page = page.map_err(|error| failure(&error))?;
        let names = (page.result.objects.iter())
            .filter_map(|it| Some((it.location.as_ref().strip_prefix(&self.prefix)?.to_owned(), it.size)));
        Ok(Listing { names: names.collect(), next: page.page_token })
    }
}

/// object_store gives the status only as text, followed by the server's reply. That may repeat the
/// session token, so no more than its error code is shown.
fn failure(error: &object_store::Error) -> Failure {
    let text = web::innermost(error);
    if text.contains("region") && text.starts_with("Received redirect") {
        return Failure::Denied("the bucket is in another region: set AWS_REGION".into());
    }
    let Some((_, reply)) = text.split_once("status code: ") else { return Failure::Down(text) };
    let status = reply.split(':').next().unwrap_or_default();
    let code = reply.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next()).unwrap_or(status);
    let why = format!("the server answered {}", code.escape_debug());
    match status.get(..3).and_then(|number| number.parse().ok()) {
        _ if code == "AuthorizationHeaderMalformed" => Failure::Denied(why + ": check AWS_REGION"),
        _ if matches!(code, "ExpiredToken" | "InvalidToken" | "NoSuchBucket") => Failure::Denied(why),
        Some(401 | 403) => Failure::Denied(why + ": check the credentials and what they allow"),
        Some(408 | 429 | 500..) | None => Failure::Down(why),
        Some(_) => Failure::Refused(why),
    }
}

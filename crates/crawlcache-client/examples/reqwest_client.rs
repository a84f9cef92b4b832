//! A reqwest client with cookies, driven by lines of JSON. The scenario suite in `python/tests`
//! runs through it. Without arguments it is plain reqwest; else they are a location, a mode, a TTL
//! and the cached methods.

use std::error::Error;
use std::io::stdin;
use std::sync::Arc;

use crawlcache::{Cache, Control, Settings};
use crawlcache_client::middleware::{CacheInfo, CacheMiddleware};
use reqwest::cookie::{CookieStore, Jar};
use reqwest_middleware::ClientWithMiddleware;
use serde_json::{Value, json};

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> Outcome<()> {
    let cache = match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [location, mode, ttl, methods @ ..] => {
            let mut settings = Settings::default();
            (settings.policy.mode, settings.policy.ttl) = (mode.parse()?, ttl.parse()?);
            settings.policy.methods = methods.to_vec();
            Some(Cache::open(&location.parse()?, settings)?)
        }
        _ => None,
    };
    #[allow(deprecated, reason = "ring needs no large C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let jar = Arc::new(Jar::default());
    let client = |most_redirects: usize| -> Outcome<ClientWithMiddleware> {
        let plain = reqwest::Client::builder().tls_certs_only([]);
        let Some(cache) = cache.clone() else {
            let policy =
                if most_redirects == 0 { reqwest::redirect::Policy::none() } else { Default::default() };
            return Ok(plain.cookie_provider(jar.clone()).redirect(policy).build()?.into());
        };
        Ok(CacheMiddleware::builder(cache)
            .cookie_provider(jar.clone())
            .max_redirects(most_redirects)
            .build(plain)?)
    };
    let clients = [client(0)?, client(10)?];
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    for line in stdin().lines() {
        let asked: Vec<Value> = serde_json::from_str(&line?)?;
        let sent = asked.iter().map(|each| async {
            let answer = send(&clients[usize::from(each["follow"] == true)], &jar, each).await;
            answer.unwrap_or_else(|error| json!({ "error": error.to_string() }))
        });
        let answers = runtime.block_on(futures_util::future::join_all(sent));
        cache.iter().for_each(Cache::flush);
        println!("{}", json!(answers));
    }
    Ok(())
}

async fn send(client: &ClientWithMiddleware, jar: &Jar, asked: &Value) -> Outcome<Value> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let latin1 = |bytes: &[u8]| bytes.iter().copied().map(char::from).collect::<String>();
    let mut request = client.request(text(&asked["method"]).parse()?, text(&asked["url"]));
    for (name, value) in asked["headers"].as_object().into_iter().flatten() {
        request = request.header(name, text(value));
    }
    if let Some(body) = asked["body"].as_str() {
        request = request.body(body.chars().map(|each| each as u8).collect::<Vec<_>>());
    }
    let control = &asked["control"];
    let request = request.with_extension(Control {
        bypass: control["bypass"] == true,
        refresh: control["refresh"] == true,
        retry: control["retry"] == true,
        ttl: control["ttl"].as_str().map(str::parse).transpose()?,
        identity: control["identity"].as_str().map(Into::into),
        ..Control::default()
    });
    let response = request.send().await?;
    let headers: Vec<_> =
        response.headers().iter().map(|(name, value)| (name.as_str(), latin1(value.as_bytes()))).collect();
    let info = response.extensions().get::<CacheInfo>();
    let mut answer = json!({
        "status": response.status().as_u16(), "url": response.url().as_str(), "headers": headers,
        "info": info.map(|info| (info.outcome.name(), info.reason.name(), info.age.as_secs_f64())),
        "cookies": jar.cookies(response.url()).map(|line| latin1(line.as_bytes())),
    });
    answer["body"] = latin1(&response.bytes().await?).into();
    Ok(answer)
}

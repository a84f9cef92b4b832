//! An OpenAI-compatible chat endpoint as a source of examples.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use crawlcache::Invalid;
use crawlcache_client::{Transport, read_up_to, root_cause};
use crawlcache_core::parse_url;
use crawlcache_core::units::show_duration;
use crawlcache_html::excerpt;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use serde_json::{Value, json};
use url::Url;

use crate::error::SynthesisError;
use crate::question::{Question, Synthesizer};

const RETRIES: u32 = 2;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LARGEST_REPLY: u64 = 4 << 20;
/// Ends a model that repeats itself for ever. A reasoning model's thoughts count too.
const MOST_TOKENS: u32 = 16_384;
/// Ollama's port, and the context that it gives a model unless it is told otherwise.
const OLLAMA: (u16, u32) = (11434, 4096);
/// Few texts have fewer bytes for a token.
const BYTES_FOR_A_TOKEN: f64 = 2.5;
/// And none has more characters. A server that counts so few tokens has dropped part of the prompt.
const MOST_CHARACTERS_FOR_A_TOKEN: u64 = 5;

/// A model behind `POST …/chat/completions`.
#[derive(Clone)]
pub struct Llm {
    url: Url,
    model: String,
    key: Option<String>,
    /// The longest wait for one reply.
    pub timeout: Duration,
    /// How many tokens the model takes, with its reply. The page's text is cut to fit.
    pub context: Option<u32>,
    server: Arc<Server>,
}

/// What earlier replies have shown.
#[derive(Default)]
struct Server {
    takes_no_options: AtomicBool,
    /// Zero until it has dropped part of a prompt.
    context: AtomicU32,
}

struct Answer {
    status: u16,
    retry_after: Option<Duration>,
    body: Vec<u8>,
}

impl Llm {
    /// With fewer tokens than this, the instructions leave no room for a page.
    pub const SMALLEST_CONTEXT: u32 = 512;

    /// `url` is the API's base, such as `https://api.openai.com/v1`, or the whole endpoint. Without a
    /// `key`, `$CRAWLCACHE_LLM_KEY` is sent, or to OpenAI alone `$OPENAI_API_KEY`.
    pub fn new(url: &str, model: &str, key: Option<String>) -> Result<Self, Invalid> {
        let mut url = parse_url(url)?;
        let base = url.path().trim_end_matches('/').trim_end_matches("/chat/completions");
        let base = if url.path() == "/" { "/v1" } else { base }.to_owned();
        url.set_path(&format!("{base}/chat/completions"));
        let is_openai = url.scheme() == "https" && url.host_str() == Some("api.openai.com");
        let variable = |name| std::env::var(name).ok();
        let key = key
            .or_else(|| variable("CRAWLCACHE_LLM_KEY"))
            .or_else(|| variable("OPENAI_API_KEY").filter(|_| is_openai));
        let key = key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        if key.as_ref().is_some_and(|key| HeaderValue::from_str(key).is_err()) {
            return Err(Invalid::new("API key", "…", "it has a control character"));
        }
        let context = (url.port() == Some(OLLAMA.0)).then_some(OLLAMA.1);
        Ok(Self {
            url,
            model: model.to_owned(),
            key,
            timeout: Duration::from_secs(120),
            context,
            server: Arc::default(),
        })
    }

    /// The request, and how many characters its prompt has.
    fn request(&self, question: &Question<'_>, context: Option<u32>, has_options: bool) -> (Value, u64) {
        let instructions = question.instructions();
        let reply_tokens = context.map_or(MOST_TOKENS, |context| MOST_TOKENS.min(context / 4));
        let room = context
            .map_or(usize::MAX, |context| (f64::from(context - reply_tokens) * BYTES_FOR_A_TOKEN) as usize);
        let message = question.within(room.saturating_sub(instructions.len() + question.url.len())).message();
        let length = (instructions.chars().count() + message.chars().count()) as u64;
        let mut request = json!({
            "model": self.model,
            "messages": [{ "role": "system", "content": instructions }, { "role": "user", "content": message }],
        });
        // Reasoning models refuse `max_tokens` and `temperature`.
        if has_options {
            request["max_completion_tokens"] = reply_tokens.into();
            request["response_format"] = json!({
                "type": "json_schema",
                "json_schema": { "name": "records", "strict": true, "schema": question.schema.of_reply() },
            });
        }
        (request, length)
    }

    async fn ask(&self, question: &Question<'_>) -> Result<Value, SynthesisError> {
        let transport = Transport { timeout: self.timeout, timeout_is_total: true, ..Transport::default() };
        let client = transport.client().map_err(|error| self.describe(&error))?;
        let mut has_options = !self.server.takes_no_options.load(Ordering::Relaxed);
        let mut context =
            Some(self.server.context.load(Ordering::Relaxed)).filter(|it| *it > 0).or(self.context);
        let mut retries = 0;
        loop {
            let (request, length) = self.request(question, context, has_options);
            let answer = self.post(&client, &request).await?;
            let pause = answer.retry_after.unwrap_or(Duration::from_millis(500 << retries));
            match answer.status {
                200 if let Some(taken) = truncated_to(&answer.body, length)
                    .filter(|it| context.is_none_or(|known| *it < known))
                    && retries < RETRIES =>
                {
                    (context, retries) = (Some(taken), retries + 1);
                    self.server.context.store(taken, Ordering::Relaxed);
                }
                200 => {
                    self.server.takes_no_options.store(!has_options, Ordering::Relaxed);
                    return self.content(&answer.body);
                }
                // Servers and models differ in which of the options they take.
                400 | 422 if has_options => has_options = false,
                408 | 429 | 500.. if retries < RETRIES && pause <= LONGEST_PAUSE => {
                    retries += 1;
                    tokio::time::sleep(pause).await;
                }
                // No status is held against the page: 400 also means a wrong key, or an empty balance.
                _ => return Err(SynthesisError::Unavailable(self.complaint(&answer))),
            }
        }
    }

    async fn post(&self, client: &reqwest::Client, request: &Value) -> Result<Answer, SynthesisError> {
        let mut post =
            client.post(self.url.clone()).header(CONTENT_TYPE, "application/json").body(request.to_string());
        if let Some(key) = &self.key {
            post = post.header(AUTHORIZATION, format!("Bearer {key}"));
        }
        let mut response = post.send().await.map_err(|error| self.describe(&error))?;
        let read = read_up_to(&mut response, LARGEST_REPLY, || {}).await;
        let (body, true) = read.map_err(|error| self.describe(&error))? else {
            return Err(SynthesisError::BadReply("it is larger than 4 MiB".into()));
        };
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Ok(Answer { status: response.status().as_u16(), retry_after: seconds.map(Duration::from_secs), body })
    }

    fn content(&self, body: &[u8]) -> Result<Value, SynthesisError> {
        let reply: Value = serde_json::from_slice(body).unwrap_or_default();
        let choice = &reply["choices"][0];
        let parts =
            |parts: &Vec<Value>| parts.iter().filter_map(|part| part["text"].as_str()).collect::<String>();
        match &choice["message"]["content"] {
            _ if choice.is_null() => {
                Err(SynthesisError::Unavailable(format!("this is no chat completion: {}", self.quote(body))))
            }
            _ if choice["finish_reason"] == "length" => {
                Err(SynthesisError::Unavailable("its reply was cut off at the token limit".into()))
            }
            text @ Value::String(_) => Ok(text.clone()),
            Value::Array(list) => Ok(parts(list).into()),
            _ => Err(SynthesisError::BadReply(format!(
                "it has no text: {}",
                self.quote(choice["message"].to_string().as_bytes())
            ))),
        }
    }

    fn complaint(&self, answer: &Answer) -> String {
        let reply: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
        let message = reply["error"]["message"].as_str().map_or(&*answer.body, str::as_bytes);
        format!("status {}: {}", answer.status, self.quote(message))
    }

    /// Some servers repeat a key that they reject.
    fn quote(&self, text: &[u8]) -> String {
        let text = String::from_utf8_lossy(text).into_owned();
        format!("{:?}", excerpt(&self.key.iter().fold(text, |text, key| text.replace(key, "…"))))
    }

    fn describe(&self, error: &reqwest::Error) -> SynthesisError {
        let why = if error.is_timeout() {
            format!("timed out after {}", show_duration(self.timeout))
        } else {
            root_cause(error)
        };
        SynthesisError::Unavailable(format!("{}: {why}", self.url.origin().ascii_serialization()))
    }
}

/// How many tokens the server took, if that cannot have been all of a prompt of `length` characters.
fn truncated_to(reply: &[u8], length: u64) -> Option<u32> {
    let taken = serde_json::from_slice::<Value>(reply).ok()?["usage"]["prompt_tokens"].as_u64()?;
    (taken >= 1000 && taken.saturating_mul(MOST_CHARACTERS_FOR_A_TOKEN) < length).then_some(taken as u32)
}

impl Synthesizer for Llm {
    /// Each call has a thread and a runtime of its own, so it works inside another runtime and after a fork.
    fn records(&self, question: &Question<'_>) -> Result<Value, SynthesisError> {
        let failed = |error: std::io::Error| SynthesisError::Unavailable(error.to_string());
        let call = || {
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .map_err(failed)?
                .block_on(self.ask(question))
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, call).map_err(failed)?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn endpoint(&self) -> Option<String> {
        Some(format!("{}{} {}", self.url.origin().ascii_serialization(), self.url.path(), self.model))
    }
}

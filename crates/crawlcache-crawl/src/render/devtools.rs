//! A client of the DevTools protocol: JSON messages on two pipes, each ended by a zero byte.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::RenderError;

/// Something that happened in a page, frame or worker.
pub(super) struct Event {
    pub(super) session: String,
    pub(super) method: String,
    pub(super) params: Value,
}

pub(super) type Listener = mpsc::UnboundedSender<Event>;

#[derive(Default)]
struct Routes {
    last_id: u64,
    calls: HashMap<u64, oneshot::Sender<Value>>,
    sessions: HashMap<String, Listener>,
    is_closed: bool,
}

/// A connection to a browser. The browser's own session is the empty one.
#[derive(Clone)]
pub(super) struct DevTools {
    outbox: std::sync::mpsc::Sender<Vec<u8>>,
    routes: Arc<Mutex<Routes>>,
}

fn lock(routes: &Mutex<Routes>) -> MutexGuard<'_, Routes> {
    routes.lock().unwrap_or_else(PoisonError::into_inner)
}

impl DevTools {
    pub(super) fn new(mut input: impl Write + Send + 'static, output: impl Read + Send + 'static) -> Self {
        let (outbox, queued) = std::sync::mpsc::channel::<Vec<u8>>();
        let routes = Arc::<Mutex<Routes>>::default();
        std::thread::spawn(move || queued.iter().try_for_each(|message| input.write_all(&message)));
        let shared = Arc::clone(&routes);
        std::thread::spawn(move || {
            let messages = BufReader::with_capacity(256 << 10, output).split(0).map_while(Result::ok);
            for message in messages.filter_map(|text| serde_json::from_slice(&text).ok()) {
                lock(&shared).deliver(message);
            }
            *lock(&shared) = Routes { is_closed: true, ..Routes::default() };
        });
        Self { outbox, routes }
    }

    pub(super) fn is_closed(&self) -> bool {
        lock(&self.routes).is_closed
    }

    /// Sends a session's events to `listener`, and those of the frames and workers that attach to it.
    pub(super) fn listen(&self, session: &str, listener: Listener) {
        let mut routes = lock(&self.routes);
        routes.sessions.retain(|_, listener| !listener.is_closed());
        if !routes.is_closed {
            routes.sessions.insert(session.to_owned(), listener);
        }
    }

    /// Sends a command whose answer nobody needs. A session carries out its commands in order.
    pub(super) fn send(&self, session: &str, method: &str, params: Value) {
        drop(self.call(session, method, params));
    }

    /// Sends a command at once; the future is its answer.
    pub(super) fn call(
        &self,
        session: &str,
        method: &str,
        params: Value,
    ) -> impl Future<Output = Result<Value, RenderError>> + use<> {
        let (sender, answer) = oneshot::channel();
        let mut routes = lock(&self.routes);
        routes.last_id += 1;
        let id = routes.last_id;
        if !routes.is_closed {
            routes.calls.retain(|_, caller| !caller.is_closed());
            routes.calls.insert(id, sender);
        }
        drop(routes);
        let mut message = json!({ "id": id, "method": method });
        message["params"] = params;
        if !session.is_empty() {
            message["sessionId"] = session.into();
        }
        let mut bytes = serde_json::to_vec(&message).expect("a value is JSON");
        bytes.push(0);
        let _ = self.outbox.send(bytes);
        async move {
            let mut answer = answer.await.map_err(|_| RenderError::BrowserDied)?;
            match answer["error"]["message"].as_str() {
                Some(why) => Err(RenderError::Page(format!("the browser said: {why}"))),
                None => Ok(answer["result"].take()),
            }
        }
    }
}

impl Routes {
    fn deliver(&mut self, mut message: Value) {
        if let Some(id) = message["id"].as_u64() {
            if let Some(caller) = self.calls.remove(&id) {
                let _ = caller.send(message);
            }
            return;
        }
        let (session, method) = (text(&message["sessionId"]).to_owned(), text(&message["method"]).to_owned());
        let Some(listener) = self.sessions.get(&session).cloned() else { return };
        if method == "Target.attachedToTarget" {
            self.sessions.insert(text(&message["params"]["sessionId"]).to_owned(), listener.clone());
        }
        let _ = listener.send(Event { session, method, params: message["params"].take() });
    }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

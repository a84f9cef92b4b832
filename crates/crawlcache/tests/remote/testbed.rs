//! The servers of the project's `testbed` package.
#![allow(dead_code)]

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Mutex;

use crawlcache::Location;
use serde_json::{Value, json};

/// One server with a relay before it. Both end with this, or with the process.
pub struct Server(Mutex<(Child, BufReader<ChildStdout>)>);

/// A location as text, and its variables.
#[derive(Clone)]
pub struct Access(pub String, pub Vec<(String, String)>);

impl Access {
    pub fn location(&self) -> Location {
        // Whoever runs the tests keeps their own profile out of them.
        let no_files =
            ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"].map(|name| (name.into(), "none".into()));
        let state = format!("{}/state-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
        let variables = [("XDG_STATE_HOME".into(), state)].into_iter().chain(self.1.clone()).chain(no_files);
        Location::with_variables(&self.0, variables).unwrap()
    }

    pub fn with_option(self, option: &str) -> Self {
        Self(format!("{}{}{option}", self.0, if self.0.contains('?') { '&' } else { '?' }), self.1)
    }

    /// Changes the text wherever it has `old`.
    pub fn replace(&self, old: &str, new: &str) -> Self {
        let variables = self.1.iter().map(|(name, value)| (name.clone(), value.replace(old, new)));
        Self(self.0.replace(old, new), variables.collect())
    }
}

impl Server {
    pub fn start(kind: &str) -> Self {
        let mut child = (Command::new("python3").args(["-B", "-m", "testbed", kind]))
            .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self(Mutex::new((child, output)))
    }

    /// Calls a method of the server or the relay: its name, then its arguments.
    pub fn call(&self, call: Value) -> Value {
        let (child, output) = &mut *self.0.lock().unwrap();
        let mut line = String::new();
        let _ = writeln!(child.stdin.as_ref().unwrap(), "{call}").and_then(|()| output.read_line(&mut line));
        serde_json::from_str(&line)
            .unwrap_or_else(|_| panic!("no answer to {call}; scripts/test installs the servers"))
    }

    pub fn direct(&self, name: &str) -> Access {
        access(self.call(json!(["access", name])))
    }

    pub fn relayed(&self, name: &str) -> Access {
        access(self.call(json!(["relayed_access", name])))
    }

    /// Since the last call.
    pub fn round_trips(&self) -> u64 {
        self.call(json!(["take_round_trips"])).as_u64().unwrap()
    }

    /// A Redis command, split at spaces.
    pub fn ask(&self, node: usize, command: &str) -> String {
        let call = [json!("ask"), json!(node)].into_iter().chain(command.split(' ').map(Value::from));
        self.call(call.collect()).as_str().unwrap().to_owned()
    }
}

fn access(answer: Value) -> Access {
    let (text, variables): (_, std::collections::BTreeMap<_, _>) = serde_json::from_value(answer).unwrap();
    Access(text, variables.into_iter().collect())
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.get_mut().unwrap_or_else(|poisoned| poisoned.into_inner()).0.wait();
    }
}

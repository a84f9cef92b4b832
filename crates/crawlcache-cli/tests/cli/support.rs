use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// A user's working directory, with the cache in its default place.
pub struct User(pub TempDir);

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{}\n{}", self.out, self.err))
    }

    /// Hits, revalidations, misses and failures of a crawl.
    #[track_caller]
    pub fn tally(&self) -> [u64; 4] {
        ["hits", "revalidations", "misses", "failures"]
            .map(|name| self.json()["stats"][name].as_u64().unwrap())
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(
            self.out.contains(text) || self.err.contains(text),
            "no {text:?} in:\n{}\n{}",
            self.out,
            self.err
        );
        self
    }
}

impl User {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn cache(&self) -> PathBuf {
        self.0.path().join("tmp/http-client-cache")
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), content).unwrap();
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(self.0.path())
            .env_remove("CRAWLCACHE_DIR")
            .env("NO_PROXY", "*")
            .env("no_proxy", "*");
        command
    }

    pub fn run_args(&self, arguments: &[&str]) -> Ran {
        self.command(env!("CARGO_BIN_EXE_crawlcache")).args(arguments).output().unwrap().into()
    }

    /// The arguments are split at spaces.
    pub fn run(&self, line: &str) -> Ran {
        self.run_args(&line.split_whitespace().collect::<Vec<_>>())
    }

    /// A fast crawl with JSON output, and no retries unless `flags` ask for some.
    pub fn crawl(&self, url: &str, flags: &str) -> Ran {
        self.run(&format!("--url={url} -rps=100000 -o=json --retries=0 {flags}"))
    }
}

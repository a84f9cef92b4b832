//! A scripted HTTP/1.1 server that logs its requests.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

#[derive(Debug, Clone)]
pub struct Seen {
    pub method: String,
    pub path: String,
    /// In lower case.
    pub head: String,
    pub body: String,
    pub at: Instant,
}

pub struct Origin {
    pub port: u16,
    log: Arc<Mutex<Vec<Seen>>>,
}

impl Origin {
    /// `answer` gives the bytes of the reply, or writes to the stream itself.
    pub fn start(answer: impl Fn(&Seen, &mut TcpStream) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = Self { port: listener.local_addr().unwrap().port(), log: Arc::default() };
        let (log, answer) = (Arc::clone(&origin.log), Arc::new(answer));
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (log, answer) = (Arc::clone(&log), Arc::clone(&answer));
                thread::spawn(move || {
                    let Some(seen) = read_request(&stream) else { return };
                    log.lock().unwrap().push(seen.clone());
                    let reply = answer(&seen, &mut stream);
                    let _ = stream.write_all(&reply);
                });
            }
        });
        origin
    }

    /// A site of HTML pages; any other path is a 404.
    pub fn of_pages(pages: &[(&str, &str)]) -> Self {
        let pages: Vec<(String, String)> =
            pages.iter().map(|(path, body)| (path.to_string(), body.to_string())).collect();
        Self::start(move |seen, _| match pages.iter().find(|(path, _)| *path == seen.path) {
            Some((path, body)) if path.ends_with(".css") => reply(200, "Content-Type: text/css\r\n", body),
            Some((_, body)) => html(body),
            None => not_found(),
        })
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    pub fn take_log(&self) -> Vec<Seen> {
        std::mem::take(&mut self.log.lock().unwrap())
    }

    /// The paths asked for since the last call, sorted, without robots.txt.
    pub fn take_paths(&self) -> String {
        let mut paths: Vec<String> =
            self.take_log().into_iter().map(|seen| seen.path).filter(|path| path != "/robots.txt").collect();
        paths.sort();
        paths.join(" ")
    }
}

fn read_request(stream: &TcpStream) -> Option<Seen> {
    let mut reader = BufReader::new(stream);
    let lines: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut words = lines.first()?.split(' ').map(str::to_owned);
    let head = lines.join("\n").to_lowercase();
    let length =
        head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap_or(0);
    let mut body = String::new();
    reader.take(length).read_to_string(&mut body).ok()?;
    Some(Seen { method: words.next()?, path: words.next()?, head, body, at: Instant::now() })
}

pub fn reply(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let head = format!(
        "HTTP/1.1 {status} X\r\n{headers}Content-Length: {}\r\nConnection: close\r\n\r\n",
        body.as_ref().len()
    );
    [head.as_bytes(), body.as_ref()].concat()
}

pub fn html(body: impl AsRef<[u8]>) -> Vec<u8> {
    reply(200, "Content-Type: text/html\r\n", body)
}

pub fn not_found() -> Vec<u8> {
    reply(404, "", "no")
}

pub fn redirect(status: u16, to: &str) -> Vec<u8> {
    reply(status, &format!("Location: {to}\r\n"), "")
}

pub fn gzip(content: &[u8]) -> Vec<u8> {
    let mut wire = Vec::new();
    flate2::read::GzEncoder::new(content, flate2::Compression::fast()).read_to_end(&mut wire).unwrap();
    wire
}

pub fn links(paths: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    paths.into_iter().map(|path| format!("<a href='{path}'>link</a>")).collect()
}

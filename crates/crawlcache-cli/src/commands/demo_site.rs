//! The site that `demo` crawls: an almanac with a page for each number up to 100.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use url::Url;

const LAST_NUMBER: u32 = 100;
/// About what a nearby server takes.
const LATENCY: Duration = Duration::from_millis(30);

pub(super) struct DemoSite {
    pub(super) url: Url,
    requests: Arc<AtomicUsize>,
}

impl DemoSite {
    /// Serves on loopback until the process ends.
    pub(super) fn start() -> anyhow::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let site =
            Self { url: format!("http://{}/", listener.local_addr()?).parse()?, requests: Arc::default() };
        let requests = Arc::clone(&site.requests);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                requests.fetch_add(1, Ordering::Relaxed);
                thread::spawn(move || answer(&stream));
            }
        });
        Ok(site)
    }

    pub(super) fn take_request_count(&self) -> usize {
        self.requests.swap(0, Ordering::Relaxed)
    }
}

fn answer(mut stream: &TcpStream) -> io::Result<()> {
    let head: Vec<String> =
        BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    let number = path
        .strip_prefix("/number/")
        .and_then(|number| number.parse().ok())
        .filter(|number| (1..=LAST_NUMBER).contains(number));
    let (status, content_type, body) = match (path, number) {
        ("/", _) => ("200 OK", "text/html", page("An almanac of numbers", "<p>Pick a number.</p>")),
        ("/robots.txt", _) => ("200 OK", "text/plain", "User-agent: *\nAllow: /\n".into()),
        ("/style.css", _) => ("200 OK", "text/css", "body { font-family: serif; max-width: 40em }\n".into()),
        (_, Some(number)) => ("200 OK", "text/html", number_page(number)),
        _ => ("404 Not Found", "text/html", page("Not found", "")),
    };
    thread::sleep(LATENCY);
    let length = body.len();
    stream.write_all(format!("HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}").as_bytes())
}

fn number_page(number: u32) -> String {
    let divisors: Vec<String> =
        (1..=number).filter(|each| number.is_multiple_of(*each)).map(|each| each.to_string()).collect();
    let rows: String = (1..=100)
        .map(|factor| {
            format!(
                "<tr><th scope=\"row\">× {factor}</th><td class=\"product\">{}</td></tr>\n",
                factor * number
            )
        })
        .collect();
    let facts = format!("<p>In binary it is {number:b}. Its divisors are {}.</p>", divisors.join(", "));
    page(&format!("The number {number}"), &format!("{facts}\n<table>\n{rows}</table>"))
}

fn page(title: &str, content: &str) -> String {
    let menu: String = (1..=LAST_NUMBER)
        .map(|number| format!("<li><a href=\"/number/{number}\">The number {number}</a></li>\n"))
        .collect();
    format!(
        "<!doctype html>\n<meta charset=\"utf-8\">\n<title>{title}</title>\n<link rel=\"stylesheet\" href=\"/style.css\">\n\
         <h1>{title}</h1>\n{content}\n<nav><ul>\n{menu}</ul></nav>\n"
    )
}

//! The PostgreSQL manual behind a real nginx. `scripts/test` installs both.

use std::collections::BTreeSet;
use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Child;
use std::time::Duration;

use crate::support::*;

const MANUAL: &str = "/usr/share/doc/postgresql-doc-15/html";

struct Nginx {
    home: User,
    process: Child,
    port: u16,
}

impl Nginx {
    fn start(tls: bool) -> Self {
        let home = User::new();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=localhost -keyout key.pem \
            -out cert.pem -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE";
        assert!(
            home.command("openssl").args(certificate.split_whitespace()).output().unwrap().status.success()
        );
        let temp_paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|name| format!("{name}_temp_path .;"))
            .concat();
        home.write("nginx.conf", format!(
            "daemon off; master_process off; pid pid; events {{}}
             http {{ include /etc/nginx/mime.types; gzip on; log_not_found off; {temp_paths}
                log_format short '$status $request_uri $server_protocol'; access_log access.log short;
                server {{ listen 127.0.0.1:{port} {}; ssl_certificate cert.pem; ssl_certificate_key key.pem; root {MANUAL}; }} }}",
            if tls { "ssl http2" } else { "" }
        ));
        let process = home
            .command("/usr/sbin/nginx")
            .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
            .arg(home.0.path())
            .spawn()
            .unwrap();
        let nginx = Self { home, process, port };
        assert!((0..500).any(|_| {
            TcpStream::connect(("127.0.0.1", port))
                .inspect_err(|_| std::thread::sleep(Duration::from_millis(20)))
                .is_ok()
        }));
        nginx
    }

    fn take_log(&self) -> Vec<String> {
        // nginx logs a request just after answering it.
        std::thread::sleep(Duration::from_millis(100));
        let path = self.home.0.path().join("access.log");
        let log = fs::read_to_string(&path).unwrap();
        fs::write(path, "").unwrap();
        log.lines().map(str::to_owned).collect()
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

#[test]
fn the_manual_is_fetched_once() {
    let (user, nginx) = (User::new(), Nginx::start(false));
    let url = format!("http://127.0.0.1:{}/", nginx.port);
    let found =
        |log: Vec<String>| log.into_iter().filter(|line| line.starts_with("200")).collect::<BTreeSet<_>>();
    user.command("wget")
        .args(["-q", "-r", "-l", "inf", "--no-proxy", "--delete-after", &url])
        .status()
        .unwrap();
    let by_wget = found(nginx.take_log());
    user.crawl(&url, "");
    assert!(by_wget.len() > 1000 && found(nginx.take_log()) == by_wget);

    assert_eq!(user.crawl(&url, "").tally()[1..], [0, 0, 0]);
    assert_eq!(nginx.take_log(), [""; 0]);
    assert!(
        user.run(&format!("get {url}sql-select.html")).out
            == fs::read_to_string(format!("{MANUAL}/sql-select.html")).unwrap()
    );

    assert_eq!(user.crawl(&url, "--mode refresh").tally()[1], by_wget.len() as u64);
    assert!(nginx.take_log().iter().all(|line| line.starts_with("304") || line.starts_with("404")));
    assert_eq!(user.run("verify").code, 0);
}

#[test]
fn https_and_http2_with_checked_certificates() {
    let (user, nginx) = (User::new(), Nginx::start(true));
    let url = format!("https://localhost:{}/", nginx.port);
    assert_eq!(user.crawl(&url, "-sp").says("certificate").code, 3);
    assert_eq!(user.crawl(&url, "-sp -aic --no-cache").code, 0);
    let mut trusting = user.command(env!("CARGO_BIN_EXE_crawlcache"));
    let output = trusting
        .env("SSL_CERT_FILE", nginx.home.0.path().join("cert.pem"))
        .args([&url, "-sp"])
        .output()
        .unwrap();
    assert_eq!(Ran::from(output).says("2 misses").code, 0);
    let log = nginx.take_log();
    assert!(log.len() == 6 && log.iter().all(|line| line.ends_with("HTTP/2.0")), "{log:?}");
}

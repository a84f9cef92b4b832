//! One server, and the connections to it.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use percent_encoding::percent_decode_str;
use redis::io::tcp::TcpSettings;
use redis::{
    Client, ClientTlsConfig, Cmd, Connection, ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo,
    RedisError, RedisResult, ServerError, TlsCertificates, Value, cmd,
};

use crate::location::Remote;
use crate::lock;
use crate::store::remote::backend::Failure;

/// Routers forget idle connections without a word, and using one would cost a whole timeout.
const LONGEST_IDLE: Duration = Duration::from_secs(60);

pub(super) type Address = (String, u16);

/// How to connect to any node.
pub(super) struct Dialer {
    tls: Option<TlsCertificates>,
    /// The user, if there is one, and the password.
    login: Vec<Vec<u8>>,
    database: u32,
    timeout: Duration,
}

impl Dialer {
    pub(super) fn new(remote: &Remote) -> Result<Self, String> {
        let file = |option| {
            let read = |path| std::fs::read(&path).map_err(|error| format!("cannot read {path}: {error}"));
            remote.option(option).last().map(read).transpose()
        };
        let (certificate, key) = (file("ssl_certfile")?, file("ssl_keyfile")?);
        let client_tls = certificate
            .map(|pem| ClientTlsConfig { client_key: key.unwrap_or_else(|| pem.clone()), client_cert: pem });
        let root_cert = file("ssl_ca_certs")?;
        let login = [remote.url.username(), remote.url.password().unwrap_or_default()].into_iter();
        Ok(Self {
            tls: remote.has_tls().then_some(TlsCertificates { client_tls, root_cert }),
            login: login
                .filter(|text| !text.is_empty())
                .map(|text| percent_decode_str(text).collect())
                .collect(),
            database: remote.url.path().trim_matches('/').parse().unwrap_or_default(),
            timeout: remote.timeout,
        })
    }

    fn client(&self, (host, port): Address) -> RedisResult<Client> {
        let address = match self.tls {
            Some(_) => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
            None => ConnectionAddr::Tcp(host, port),
        };
        let info = (address.into_connection_info()?)
            .set_tcp_settings(TcpSettings::default().set_nodelay(true))
            .set_redis_settings(RedisConnectionInfo::default().set_skip_set_lib_name());
        match &self.tls {
            Some(certificates) => Client::build_with_tls(info, certificates.clone()),
            None => Client::open(info),
        }
    }

    /// Logs in by hand: the library would wait out the timeout once for each of its commands.
    fn connect(&self, address: &Address) -> Result<Connection, Failure> {
        let client = self.client(address.clone()).map_err(|error| Failure::Denied(error.to_string()))?;
        let mut connection =
            client.get_connection_with_timeout(self.timeout).map_err(|it| self.broken(&it))?;
        (connection
            .set_read_timeout(Some(self.timeout))
            .and(connection.set_write_timeout(Some(self.timeout))))
        .map_err(|error| self.broken(&error))?;
        let greeting = [
            (!self.login.is_empty()).then(|| cmd("AUTH").arg(&self.login[..]).clone()),
            (self.database != 0).then(|| cmd("SELECT").arg(self.database).clone()),
        ];
        for (command, what) in greeting.iter().zip(["password", "database number"]) {
            let Some(command) = command else { continue };
            match exchange(&mut connection, &[command]).map_err(|error| self.broken(&error))?.pop() {
                // The server's own words may repeat the password.
                Some(Value::ServerError(error)) if error.to_string().contains("max number of clients") => {
                    return Err(Failure::Down("the server has too many clients".into()));
                }
                Some(Value::ServerError(error)) if error.code() == "NOAUTH" => return Err(refusal(&error)),
                Some(Value::ServerError(_)) => {
                    return Err(Failure::Denied(format!("the server refused the {what}")));
                }
                _ => {}
            }
        }
        Ok(connection)
    }

    fn broken(&self, error: &RedisError) -> Failure {
        match error.to_string() {
            _ if error.is_timeout() => Failure::timeout(self.timeout),
            why if why.to_lowercase().contains("certificate") => Failure::Denied(why),
            why if error.is_io_error() => Failure::Down(why),
            // What cannot be parsed may be an echo of the password.
            _ => Failure::Down("the server's reply is not one of Redis's".into()),
        }
    }
}

/// What an error reply means for the caller. It came at once, so it is no outage.
pub(super) fn refusal(error: &ServerError) -> Failure {
    let said = format!("{} {}", error.code(), error.details().unwrap_or_default());
    match error.code() {
        "NOAUTH" => Failure::Denied("the server needs a password: use redis://:PASSWORD@HOST".into()),
        "NOPERM" | "DENIED" => Failure::Denied(said),
        _ => Failure::Refused(said),
    }
}

pub(super) struct Node {
    pub(super) address: Address,
    idle: Mutex<Vec<(Connection, Instant)>>,
    /// Why it is being left alone.
    pub(super) fault: Mutex<Option<Failure>>,
}

impl Node {
    pub(super) fn new(address: Address) -> Self {
        Self { address, idle: Mutex::default(), fault: Mutex::default() }
    }

    /// Sends commands in one round trip. An error reply is a value like any other.
    pub(super) fn send(&self, dialer: &Dialer, commands: &[&Cmd]) -> Result<Vec<Value>, Failure> {
        loop {
            let idle = lock(&self.idle).pop().filter(|(_, since)| since.elapsed() < LONGEST_IDLE);
            let is_reused = idle.is_some();
            let mut connection = idle.map_or_else(|| dialer.connect(&self.address), |(it, _)| Ok(it))?;
            match exchange(&mut connection, commands) {
                Ok(replies) => {
                    // After a failover the name leads to the new primary, but this connection does not.
                    let is_demoted =
                        |reply: &Value| matches!(reply, Value::ServerError(it) if it.code() == "READONLY");
                    if replies.iter().any(is_demoted) {
                        self.disconnect();
                    } else {
                        lock(&self.idle).push((connection, Instant::now()));
                    }
                    return Ok(replies);
                }
                // The server may have restarted since the connection was last used.
                Err(error) if is_reused && !error.is_timeout() => self.disconnect(),
                Err(error) => {
                    self.disconnect();
                    return Err(dialer.broken(&error));
                }
            }
        }
    }

    pub(super) fn disconnect(&self) {
        lock(&self.idle).clear();
    }
}

fn exchange(connection: &mut Connection, commands: &[&Cmd]) -> RedisResult<Vec<Value>> {
    let packed: Vec<Vec<u8>> = commands.iter().map(|command| command.get_packed_command()).collect();
    connection.send_packed_command(&packed.concat())?;
    commands.iter().map(|_| connection.recv_response()).collect()
}

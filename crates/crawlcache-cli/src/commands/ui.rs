use std::io::Write;

use crate::ui::{Secret, serve};
use anyhow::Context;
use crawlcache::Invalid;
use serde_json::json;
use tokio::net::TcpListener;

use super::server::run_until_stopped;
use crate::args::{Common, UiArgs};
use crate::{exit, terminal};

pub(crate) fn run(common: &Common, args: &UiArgs, out: &mut dyn Write) -> anyhow::Result<u8> {
    let listen = args.listen;
    if !listen.ip().is_loopback() {
        let why =
            "the page is not encrypted, so it listens on loopback only; from another machine use ssh -L";
        return Err(Invalid::new("address", &listen.to_string(), why).into());
    }
    let cache = common.open_to_watch()?;
    run_until_stopped(super::runtime()?, async {
        let listener =
            TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
        let secret = Secret::random();
        let (url, location) =
            (format!("http://{}/{secret}/", listener.local_addr()?), cache.location().to_string());
        if common.wants_json() {
            writeln!(out, "{}", json!({ "url": url }))?;
        } else {
            writeln!(out, "Open {url} to look into {}. Ctrl-C ends it.", terminal::line(&location))?;
        }
        out.flush()?;
        tokio::spawn(serve(cache.clone(), listener, secret));
        Ok(())
    })?;
    Ok(exit::FINE)
}

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Context;
use crawlcache_core::units::show_size;
use crawlcache_proxy::{Authority, MOST_CONNECTIONS, Proxy};
use serde_json::json;

use super::server::run_until_stopped;
use crate::args::{Common, ProxyArgs};
use crate::{exit, terminal};

pub(crate) fn run(common: &Common, args: &ProxyArgs, out: &mut dyn Write) -> anyhow::Result<u8> {
    let (options, folder) = (args.options()?, args.authority_folder()?);
    let cache = common.open(args.settings(), None)?;
    let authority = Authority::open(&folder)
        .with_context(|| format!("cannot keep a certificate authority in {}", folder.display()))?;
    // A client and its origin take a descriptor each, and the usual limit is 1,024.
    let _ = rlimit::increase_nofile_limit(3 * MOST_CONNECTIONS as u64);
    let mut runtime = match args.workers.map(usize::from) {
        Some(1) => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    if let Some(workers) = args.workers {
        runtime.worker_threads(workers.get());
    }
    run_until_stopped(runtime.enable_all().build()?, async {
        let (listen, has_password) = (options.listen, options.password.is_some());
        let proxy = Proxy::bind(cache.clone(), authority, options)
            .await
            .with_context(|| format!("cannot listen on {listen}"))?;
        announce(common, proxy.address()?, has_password, proxy.authority(), out)?;
        out.flush()?;
        tokio::spawn(proxy.run());
        Ok(())
    })?;
    cache.close();
    let counts = cache.counts();
    let [hits, revalidations, stale, misses] =
        ["hit", "revalidated", "stale", "miss"].map(|name| counts.get(name));
    let saved = show_size(counts.bytes_saved());
    terminal::say(&format!(
        "hits {hits}, revalidations {revalidations}, stale {stale}, misses {misses}; saved {saved}"
    ));
    Ok(exit::FINE)
}

fn announce(
    common: &Common,
    mut address: SocketAddr,
    has_password: bool,
    authority: &Authority,
    out: &mut dyn Write,
) -> std::io::Result<()> {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let (certificate, bundle, key) =
        (authority.certificate_file(), authority.bundle_file(), authority.key_digest());
    if common.wants_json() {
        let told = json!({ "url": format!("http://{address}"), "certificate": certificate, "bundle": bundle, "key_digest": key });
        return writeln!(out, "{told}");
    }
    let quoted = |path: std::path::PathBuf| {
        format!("'{}'", terminal::line(&path.to_string_lossy()).replace('\'', r"'\''"))
    };
    let (certificate, bundle) = (quoted(certificate), quoted(bundle));
    let url = format!("'http://{}{address}'", if has_password { "user:PASSWORD@" } else { "" });
    writeln!(
        out,
        "# The proxy is at http://{address}. Ctrl-C ends it. In the shell of your tool:
export http_proxy={url} https_proxy={url}
# curl, Python and Go:
export CURL_CA_BUNDLE={bundle} REQUESTS_CA_BUNDLE={bundle} SSL_CERT_FILE={bundle}
# Node.js 26:
export NODE_EXTRA_CA_CERTS={certificate} NODE_USE_ENV_PROXY=1
# Chromium:
chromium --proxy-server='http://{address}' --user-data-dir=\"$(mktemp -d)\" --ignore-certificate-errors-spki-list={key}"
    )
}

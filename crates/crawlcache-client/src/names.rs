//! Which hosts are on this machine or a private network.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

pub(crate) fn is_local_address(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(it) => {
            // RFC 6598: carriers, clouds and VPNs use this range as a private one.
            let is_shared = matches!(it.octets(), [100, 64..128, ..]);
            it.is_loopback() || it.is_private() || it.is_link_local() || it.is_unspecified() || is_shared
        }
        IpAddr::V6(it) => {
            it.is_loopback() || it.is_unspecified() || it.is_unique_local() || it.is_unicast_link_local()
        }
    }
}

/// Whether a URL spells out that it is local.
pub(crate) fn says_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => is_local_address(address.into()),
        Some(Host::Ipv6(address)) => is_local_address(address.into()),
        Some(Host::Domain(name)) => (name.trim_end_matches('.').rsplit_once('.'))
            .is_none_or(|(_, last)| ["localhost", "local", "internal", "test"].contains(&last)),
        None => false,
    }
}

/// A resolver, which remembers whether each name that it was asked about is local. One that was public
/// never leads to a local address afterwards, so it is no use to change it between check and request.
#[derive(Clone, Default)]
pub(crate) struct Names(Arc<Mutex<HashMap<String, bool>>>);

impl Names {
    /// Whether all of a name's addresses are local.
    pub(crate) async fn is_local(&self, name: &str) -> bool {
        if let Some(&known) = self.known().get(name) {
            return known;
        }
        let found = self.addresses(name).await;
        let is_local = found.is_ok_and(|all| all.iter().all(|each| is_local_address(each.ip())));
        *self.known().entry(name.into()).or_insert(is_local)
    }

    async fn addresses(&self, name: &str) -> io::Result<Vec<SocketAddr>> {
        let mut addresses: Vec<_> = tokio::net::lookup_host((name, 0)).await?.collect();
        if self.known().get(name) == Some(&false) {
            addresses.retain(|each| !is_local_address(each.ip()));
        }
        match addresses.is_empty() {
            true => Err(io::Error::other(format!("{name} was public, and now leads to a local address"))),
            false => Ok(addresses),
        }
    }

    fn known(&self) -> MutexGuard<'_, HashMap<String, bool>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Resolve for Names {
    fn resolve(&self, name: Name) -> Resolving {
        let names = self.clone();
        Box::pin(async move { Ok(Box::new(names.addresses(name.as_str()).await?.into_iter()) as Addrs) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_judged_by_its_addresses_and_cannot_turn_local() {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let names = Names::default();
            assert!(names.is_local("localhost").await && names.addresses("localhost").await.is_ok());
            names.known().insert("localhost".into(), false);
            assert!(names.addresses("localhost").await.unwrap_err().to_string().contains("was public"));
        });
    }
}

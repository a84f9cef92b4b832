//! The certificate authority by which the proxy answers for HTTPS sites.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use crawlcache_client::crypto_provider;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose, PublicKeyData,
};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use tokio_rustls::TlsAcceptor;
use url::Url;

use crate::tls::bare_host;

const DAY: Duration = Duration::from_hours(24);
const REMEMBERED_HOSTS: usize = 2048;

/// A certificate authority, kept in a folder.
pub struct Authority {
    folder: PathBuf,
    issuer: Issuer<'static, KeyPair>,
    certificate: CertificateDer<'static>,
    /// By host and day, so that a proxy that runs for a year still has valid ones.
    sites: quick_cache::sync::Cache<(String, u64), Arc<ServerConfig>>,
}

impl Authority {
    /// Opens the authority in `folder`, making it on first use. Only the owner can read its key.
    pub fn open(folder: &Path) -> io::Result<Self> {
        crawlcache::store::create_private_folder(folder)?;
        let folder = std::path::absolute(folder)?;
        // Key and certificate share a file, so that two first runs at once agree on both.
        let own = folder.join("ca-key.pem");
        if !own.exists() {
            let key = KeyPair::generate().map_err(io::Error::other)?;
            let certificate = parameters(&key).self_signed(&key).map_err(io::Error::other)?;
            let written =
                private_file(&folder, &(key.serialize_pem() + &certificate.pem()))?.persist_noclobber(&own);
            written.map(drop).or_else(|error| if own.exists() { Ok(()) } else { Err(error.error) })?;
        }
        let text = fs::read_to_string(&own)?;
        let damaged = |why: String| {
            io::Error::other(format!("{} is damaged ({why}); delete it to get a new one", own.display()))
        };
        let key = KeyPair::from_pem(&text).map_err(|error| damaged(error.to_string()))?;
        let certificate =
            CertificateDer::from_pem_slice(text.as_bytes()).map_err(|error| damaged(error.to_string()))?;
        let issuer = Issuer::new(parameters(&key), key);
        let authority =
            Self { folder, issuer, certificate, sites: quick_cache::sync::Cache::new(REMEMBERED_HOSTS) };
        authority.publish()?;
        Ok(authority)
    }

    /// The file that holds its certificate.
    pub fn certificate_file(&self) -> PathBuf {
        self.folder.join("ca.pem")
    }

    /// The file that also holds the system's authorities, for clients that take only one file.
    pub fn bundle_file(&self) -> PathBuf {
        self.folder.join("bundle.pem")
    }

    /// The digest of its public key, as Chromium takes it.
    pub fn key_digest(&self) -> String {
        STANDARD.encode(key_digest(self.issuer.key()))
    }

    fn publish(&self) -> io::Result<()> {
        let mut system = rustls_native_certs::load_native_certs().certs;
        system.retain(|each| *each != self.certificate);
        let own = pem(&self.certificate);
        let bundle = system.iter().map(pem).collect::<String>() + &own;
        for (path, text) in [(self.certificate_file(), own), (self.bundle_file(), bundle)] {
            if fs::read_to_string(&path).ok().as_ref() != Some(&text) {
                let file = private_file(&self.folder, &text)?;
                #[cfg(unix)]
                file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
                file.persist(path)?;
            }
        }
        Ok(())
    }

    pub(crate) fn acceptor(&self, url: &Url) -> io::Result<TlsAcceptor> {
        let (host, now) = (bare_host(url), SystemTime::now());
        let day = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs() / DAY.as_secs();
        let config = self.sites.get_or_insert_with(&(host.to_owned(), day), || self.issue(host, now));
        Ok(config.map_err(io::Error::other)?.into())
    }

    fn issue(
        &self,
        host: &str,
        now: SystemTime,
    ) -> Result<Arc<ServerConfig>, Box<dyn std::error::Error + Send + Sync>> {
        let mut site = CertificateParams::new([host.to_owned()])?;
        site.distinguished_name = named("crawlcache proxy");
        (site.not_before, site.not_after) = ((now - DAY).into(), (now + 30 * DAY).into());
        site.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python from 3.13 refuses a certificate without it.
        site.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        // Chromium finds the key that it was told to trust only in the chain.
        let chain = vec![site.signed_by(&key, &self.issuer)?.into(), self.certificate.clone()];
        let mut config = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
        Ok(Arc::new(config))
    }
}

fn key_digest(key: &KeyPair) -> ring::digest::Digest {
    ring::digest::digest(&ring::digest::SHA256, &key.subject_public_key_info())
}

fn named(name: &str) -> DistinguishedName {
    let mut whole = DistinguishedName::new();
    whole.push(DnType::CommonName, name);
    whole
}

/// The authority's name follows from its key, so that it needs no parsing and two never share one.
fn parameters(key: &KeyPair) -> CertificateParams {
    let mut authority = CertificateParams::default();
    authority.distinguished_name =
        named(&format!("crawlcache {}", STANDARD.encode(&key_digest(key).as_ref()[..6])));
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    authority
}

fn pem(certificate: &CertificateDer<'_>) -> String {
    pem::encode(&pem::Pem::new("CERTIFICATE", certificate.to_vec()))
}

/// Only its owner can read a temporary file.
fn private_file(folder: &Path, text: &str) -> io::Result<tempfile::NamedTempFile> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file)
}

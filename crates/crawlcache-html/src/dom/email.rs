//! Addresses that Cloudflare hides from programs, and that its script shows to a reader.

use super::Node;

/// Hex digits, of which the first two are a key that the other bytes are XORed with.
fn decipher(hex: &str) -> Option<String> {
    let byte = |pair: &[u8]| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
    let bytes: Vec<u8> = hex.as_bytes().chunks(2).map(byte).collect::<Option<_>>()?;
    let (key, address) = bytes.split_first()?;
    String::from_utf8(address.iter().map(|byte| byte ^ key).collect()).ok()
}

/// The `mailto:` link that a link to Cloudflare's e-mail protection stands for.
pub fn protected_email(link: &str) -> Option<String> {
    let (path, hex) = link.rsplit_once('#')?;
    path.ends_with("/cdn-cgi/l/email-protection").then(|| Some(format!("mailto:{}", decipher(hex)?)))?
}

impl Node<'_> {
    /// The address that this text is a placeholder for.
    pub(super) fn protected_email(self) -> Option<String> {
        decipher(&self.parent()?.attribute("data-cfemail")?)
    }
}

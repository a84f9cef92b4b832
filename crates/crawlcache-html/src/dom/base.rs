//! What a page's links are relative to.

use url::Url;

use super::{Document, Tag};

/// Each link copies the base, whose length the page chooses. Servers take no longer URL.
const LONGEST_BASE: usize = 8 << 10;

/// A page's `<base>` or URL. If that is too long, only absolute links lead anywhere.
pub struct Base(Option<Url>);

impl Base {
    /// A base that a page declares.
    pub fn new(base: Url) -> Self {
        Self((base.as_str().len() <= LONGEST_BASE).then_some(base))
    }

    /// The base of the page at `url`.
    pub fn of(document: &Document<'_>, url: &Url) -> Self {
        // A password in the page's URL must not spread to its links.
        let mut url = url.clone();
        let _ = (url.set_username(""), url.set_password(None));
        let mut bases = document.tagged(Tag::of("base"), document.root().ids());
        let declared = bases.find_map(|base| url.join(&base.attribute("href")?).ok());
        declared.map_or(Self(Some(url)), Self::new)
    }

    /// Where a link leads.
    pub fn resolve(&self, link: &str) -> Option<Url> {
        let link = &*super::protected_email(link).map_or(link.into(), std::borrow::Cow::Owned);
        Url::options().base_url(self.0.as_ref()).parse(link).ok()
    }
}

//! The URLs that a document refers to.

mod css;
mod headers;
mod html;
mod sitemap;

use std::collections::HashSet;
use std::fmt::Write;

use encoding_rs::Encoding;

use crate::dom::Base;
use crate::text::decode;

/// What a link leads to, as far as the document says. The values are part of the stored form.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum LinkKind {
    /// The document's `<base>`, against which the others are resolved.
    Base = b'B',
    /// A page to navigate to.
    Page = b'P',
    /// JavaScript.
    Script = b'J',
    /// A style sheet.
    Style = b'C',
    /// A font.
    Font = b'F',
    /// A picture or an icon.
    Image = b'I',
    /// Any other file: a download, audio, video.
    File = b'D',
    /// A sitemap.
    Sitemap = b'S',
}

impl LinkKind {
    const ALL: [Self; 8] = [
        Self::Base,
        Self::Page,
        Self::Script,
        Self::Style,
        Self::Font,
        Self::Image,
        Self::File,
        Self::Sitemap,
    ];

    /// The kind that a URL's file extension suggests, if it is not a page's.
    pub fn by_extension(url: &str) -> Option<Self> {
        let (_, extension) = url.split(['?', '#']).next()?.rsplit_once('.')?;
        Some(match extension.get(..5).unwrap_or(extension).to_ascii_lowercase().as_str() {
            "js" | "mjs" => Self::Script,
            "css" => Self::Style,
            "woff" | "woff2" | "ttf" | "otf" | "eot" => Self::Font,
            "png" | "jpg" | "jpeg" | "gif" | "webp" | "avif" | "svg" | "ico" | "bmp" | "tif" | "tiff" => {
                Self::Image
            }
            "pdf" | "zip" | "gz" | "tgz" | "bz2" | "xz" | "zst" | "tar" | "rar" | "7z" | "exe" | "msi"
            | "dmg" | "iso" | "deb" | "rpm" | "apk" | "jar" | "doc" | "docx" | "xls" | "xlsx" | "ppt"
            | "pptx" | "odt" | "ods" | "rtf" | "epub" | "csv" | "mp3" | "wav" | "ogg" | "flac" | "mp4"
            | "webm" | "mov" | "avi" | "mkv" => Self::File,
            _ => return None,
        })
    }
}

/// A document's links in order, each once, as written but without fragments, unless those are [routes](is_route).
///
/// They are not resolved, so they depend on the body alone and can be stored with it. The stored
/// form is a line for each: the kind's letter, then the reference.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Links(String);

impl Links {
    /// The links of an HTML page, its inline styles included.
    pub fn in_html(body: &[u8], charset: Option<&str>) -> Self {
        Collector::run(body, charset, html::collect)
    }

    /// The `url()`s and `@import`s of a style sheet.
    pub fn in_css(body: &[u8], charset: Option<&str>) -> Self {
        Collector::run(body, charset, css::collect)
    }

    /// The pages of a sitemap or the sitemaps of an index: in XML, RSS, Atom or lines of text.
    pub fn in_sitemap(body: &[u8], charset: Option<&str>) -> Self {
        Collector::run(body, charset, sitemap::collect)
    }

    /// The links in a header, which is `Link` or `Refresh`. No `<base>` applies to them.
    pub fn in_header(name: &[u8], value: &[u8]) -> Option<Self> {
        let collect = match name {
            _ if name.eq_ignore_ascii_case(b"link") => headers::collect_link,
            _ if name.eq_ignore_ascii_case(b"refresh") => headers::collect_refresh,
            _ => return None,
        };
        Some(Collector::run(value, Some("utf-8"), collect))
    }

    /// One link to a page, as a redirect has.
    pub fn only(page: &url::Url) -> Self {
        Self(format!("{}{page}\n", char::from(LinkKind::Page as u8)))
    }

    /// Reads the stored form.
    pub fn from_stored(stored: &[u8]) -> Self {
        Self(String::from_utf8_lossy(stored).into_owned())
    }

    /// The stored form.
    pub fn to_stored(&self) -> Vec<u8> {
        self.0.clone().into_bytes()
    }

    /// What the references are relative to, in a document from `url`.
    pub fn base(&self, url: &url::Url) -> url::Url {
        let declared = self.iter().next().filter(|(kind, _)| *kind == LinkKind::Base);
        declared.and_then(|(_, base)| url.join(base).ok()).unwrap_or_else(|| url.clone())
    }

    /// Where the references lead, in a document from `url`. Under a base of over 8 KiB, only absolute ones do.
    pub fn resolve(&self, url: &url::Url) -> impl Iterator<Item = url::Url> {
        let base = Base::new(self.base(url));
        self.iter().filter_map(move |(_, reference)| base.resolve(reference))
    }

    /// Each link's kind and reference. The base, if there is one, is first.
    pub fn iter(&self) -> impl Iterator<Item = (LinkKind, &str)> {
        self.0.lines().filter_map(|line| {
            let kind =
                LinkKind::ALL.into_iter().find(|kind| line.as_bytes().first() == Some(&(*kind as u8)))?;
            Some((kind, &line[1..]))
        })
    }
}

/// Whether a fragment names a view of an application, as in `#/cart` and `#!/cart`, and not a place in a page.
pub fn is_route(fragment: &str) -> bool {
    fragment.starts_with(['/', '!']) && fragment != "!"
}

struct Collector {
    encoding: &'static Encoding,
    lines: String,
    seen: HashSet<Box<str>>,
    has_base: bool,
}

impl Collector {
    fn run(body: &[u8], charset: Option<&str>, collect: fn(&str, &mut Self)) -> Links {
        let (text, encoding) = decode(body, charset);
        let mut collector = Self { encoding, lines: String::new(), seen: HashSet::new(), has_base: false };
        collect(&text, &mut collector);
        Links(collector.lines)
    }

    fn add(&mut self, kind: LinkKind, reference: &str) {
        let (reference, fragment) =
            reference.trim_ascii().split_once('#').unwrap_or((reference.trim_ascii(), ""));
        let route = Some(fragment).filter(|it| kind == LinkKind::Page && is_route(it));
        let scheme = reference.split_once(':').map(|(scheme, _)| scheme);
        let is_foreign = scheme.is_some_and(|scheme| {
            scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
                && !["http", "https"].iter().any(|own| scheme.eq_ignore_ascii_case(own))
        });
        if (reference.is_empty() && route.is_none())
            || is_foreign
            || (kind == LinkKind::Base && std::mem::replace(&mut self.has_base, true))
        {
            return;
        }
        let start = self.lines.len();
        self.lines.push(char::from(kind as u8));
        self.push_reference(reference);
        self.lines.extend(
            route.into_iter().flat_map(|route| std::iter::once("#").chain(route.split(['\n', '\r']))),
        );
        self.lines.push('\n');
        if self.seen.contains(&self.lines[start..]) {
            return self.lines.truncate(start);
        }
        self.seen.insert(self.lines[start..].into());
        if kind == LinkKind::Base {
            let line = self.lines.split_off(start);
            self.lines.insert_str(0, &line);
        }
    }

    /// As in browsers, line breaks are dropped, and a query is sent in the page's own encoding.
    fn push_reference(&mut self, reference: &str) {
        let (path, query) = reference.split_at(reference.find('?').unwrap_or(reference.len()));
        self.lines.extend(path.split(['\n', '\r']));
        for &byte in self.encoding.encode(query).0.iter().filter(|byte| !b"\n\r".contains(byte)) {
            match byte.is_ascii() {
                true => self.lines.push(char::from(byte)),
                false => drop(write!(self.lines, "%{byte:02X}")),
            }
        }
    }
}

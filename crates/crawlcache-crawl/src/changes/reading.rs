//! What a reply says, as a text to compare.

use std::sync::LazyLock;

use crawlcache_core::{Head, Invalid, Media};
use crawlcache_html::{Css, Document, Fact, decode_text};

use super::json::{self, Origin};
use super::noise::Names;

static TITLE: LazyLock<Css> = LazyLock::new(|| "head > title".parse().expect("the selector is valid"));
static TEMPLATES: LazyLock<Css> = LazyLock::new(|| "template".parse().expect("the selector is valid"));

/// What is compared of a reply.
pub(super) struct Reading {
    /// Its text, then a line for each link, image and value that a page has besides.
    pub(super) whole: String,
    text_length: usize,
    without_shadow_roots: Option<String>,
}

impl Reading {
    fn of(text: String) -> Self {
        Self { text_length: text.len(), whole: text, without_shadow_roots: None }
    }

    /// The text alone, outside shadow roots.
    pub(super) fn plain_text(&self) -> &str {
        self.without_shadow_roots.as_deref().unwrap_or(&self.whole[..self.text_length])
    }
}

/// Which parts of a reply are compared. The default is all that it says.
#[derive(Debug, Clone, Default)]
pub struct View {
    only: Option<Css>,
    except: Option<Css>,
    ignored_fields: Vec<String>,
}

impl View {
    /// Of HTML, the elements that match any selector in `only` and none in `except`. Of JSON, microdata
    /// and links, all but the fields and parameters named in `ignored_fields`, where `href` stands for every
    /// link and `src` for every image.
    pub fn new(only: &[String], except: &[String], ignored_fields: &[String]) -> Result<Self, Invalid> {
        let parse = |selectors: &[String]| {
            let list = selectors.join(", ");
            let css = (!selectors.is_empty()).then(|| list.parse::<Css>()).transpose();
            css.map_err(|error| match error {
                crawlcache_html::Error::Selector { why, .. } => Invalid::new("selector", &list, why),
                other => Invalid::new("selector", &list, other),
            })
        };
        Ok(Self { only: parse(only)?, except: parse(except)?, ignored_fields: ignored_fields.to_vec() })
    }

    /// Whether nothing is left out.
    pub fn is_whole(&self) -> bool {
        self.only.is_none() && self.except.is_none() && self.ignored_fields.is_empty()
    }

    pub(super) fn selects(&self) -> bool {
        self.only.is_some()
    }

    /// Whether the selector finds anything in this reply.
    pub(super) fn finds_part(&self, head: &Head, body: &[u8]) -> bool {
        let finds = |page: Document<'_>| self.only.iter().any(|css| css.select(page.root()).next().is_some());
        head.media_type().media() == Media::Html
            && source(head, body).is_some_and(|html| Document::parse(&html).is_ok_and(finds))
    }

    /// The text to compare; `None` if the body is not text.
    pub(super) fn read(&self, head: &Head, body: &[u8]) -> Option<String> {
        self.reading(head, body).map(|reading| reading.whole)
    }

    pub(super) fn reading(&self, head: &Head, body: &[u8]) -> Option<Reading> {
        let text = source(head, body)?;
        let read = match head.media_type().media() {
            Media::Html => Document::parse(&text).ok().map(|page| self.read_html(&page)),
            // As a number, the version 1.10 would equal 1.1.
            Media::Text if !text.trim_start().starts_with(['{', '[']) => None,
            Media::Json | Media::Text => {
                json::normalise(&text, Origin::Reply, &mut Names::ignoring(&self.ignored_fields))
                    .map(Reading::of)
            }
            _ => None,
        };
        Some(read.unwrap_or_else(|| Reading::of(text.replace("\r\n", "\n"))))
    }

    fn read_html(&self, page: &Document<'_>) -> Reading {
        let mut reading = Reading::of(self.text(page, self.except.as_ref()));
        reading.without_shadow_roots = page.has_shadow_roots().then(|| self.text(page, Some(&TEMPLATES)));
        let (whole, mut names) = (&mut reading.whole, Names::ignoring(&self.ignored_fields));
        let [skips_links, skips_media] = ["href", "src"].map(|name| names.get(name).is_ignored);
        for fact in page.facts(self.only.as_ref(), self.except.as_ref()) {
            match fact {
                Fact::Link(_) if skips_links => {}
                Fact::Media(_) if skips_media => {}
                Fact::Link(link) => whole.extend(["\nlink: ", &names.target(&link)]),
                Fact::Media(link) => whole.extend([
                    "\nmedia: ",
                    &names.target(link.split(' ').next().filter(|_| link.contains(", ")).unwrap_or(&link)),
                ]),
                Fact::Property(name, value)
                    if names.get(&name).has_noise(&value) || names.get(&name).is_ignored => {}
                Fact::Property(name, value) => whole.extend(["\n", &name, ": ", &names.lasting(&value)]),
                Fact::State(state, text) => whole.extend(["\n", state, ": ", &text]),
                Fact::Json(data) => {
                    let mut normalise = |data: &str| json::normalise(data, Origin::Page, &mut names);
                    // Sites leave line ends in their strings, which JSON forbids.
                    let normal =
                        normalise(&data).or_else(|| normalise(&data.replace(['\n', '\r', '\t'], " ")));
                    whole.extend(["\ndata: ", normal.as_deref().unwrap_or(&data).trim_end()]);
                }
            }
        }
        reading
    }

    fn text(&self, page: &Document<'_>, except: Option<&Css>) -> String {
        let text = page.visible_text(self.only.as_ref(), except);
        let is_kept = |title: &_| except.iter().all(|css| css.select(*title).next().is_none());
        match TITLE.select(page.root()).next().filter(|_| self.only.is_none()).filter(is_kept) {
            Some(title) => format!("{}\n{text}", title.text()),
            None => text,
        }
    }
}

pub(super) fn source<'a>(head: &Head, body: &'a [u8]) -> Option<std::borrow::Cow<'a, str>> {
    let media_type = head.media_type();
    (media_type.media() != Media::Binary).then(|| decode_text(body, media_type.parameter("charset")))
}

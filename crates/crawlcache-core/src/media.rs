//! What a `Content-Type` says.

use crate::Headers;

crate::named_enum! {
    /// The kinds of body that the cache treats differently.
    pub enum Media {
        /// HTML or XHTML.
        Html = "html",
        /// JSON, also as a suffix or as lines.
        Json = "json",
        /// XML, also as a suffix.
        Xml = "xml",
        /// JavaScript.
        Script = "script",
        /// CSS.
        Style = "style",
        /// Any other text.
        Text = "text",
        /// Everything else.
        Binary = "binary",
    }
}

/// A `Content-Type` value, read leniently: origins send many that a strict parser refuses.
#[derive(Debug, Clone, Copy)]
pub struct MediaType<'a>(pub &'a str);

impl<'a> MediaType<'a> {
    /// The type in these headers; empty if there is none.
    pub fn of(headers: &'a Headers) -> Self {
        let value = headers.get("content-type").unwrap_or_default();
        Self(value.utf8_chunks().next().map_or("", |chunk| chunk.valid()))
    }

    /// Type and subtype in lower case, without parameters.
    pub fn essence(self) -> String {
        self.0.split([';', ',']).next().unwrap_or_default().trim().to_ascii_lowercase()
    }

    /// A parameter such as `charset`, unquoted.
    pub fn parameter(self, name: &str) -> Option<&'a str> {
        let mut parameters = self.0.split(';').skip(1).filter_map(|each| each.split_once('='));
        let (_, value) = parameters.find(|(each, _)| each.trim().eq_ignore_ascii_case(name))?;
        Some(value.trim().trim_matches('"'))
    }

    /// The kind of body.
    pub fn media(self) -> Media {
        match self.essence().as_str() {
            "text/html" | "application/xhtml+xml" => Media::Html,
            "text/css" => Media::Style,
            essence if essence.ends_with("json") => Media::Json,
            essence if essence.ends_with("/xml") || essence.ends_with("+xml") => Media::Xml,
            essence if essence.ends_with("script") && !essence.ends_with("postscript") => Media::Script,
            essence if essence.starts_with("text/") => Media::Text,
            _ => Media::Binary,
        }
    }
}

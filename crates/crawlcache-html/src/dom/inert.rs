//! A page that only looks: it runs nothing, links nowhere and loads only what the caller allows.

use url::Url;

use super::tags::{NEWLY_VOID, VOID};
use super::{Base, Document, Node};

/// These act, load or navigate. The last ones are SVG's, which can set any attribute.
const DROPPED: &str = "applet base embed frame frameset iframe meta noembed noframes object plaintext script source template track animate set";
/// Attributes that hold a URL, or a document, have one of these in their name.
const LOADING: [&str; 8] =
    ["href", "src", "action", "ping", "poster", "background", "manifest", "attributename"];

impl Document<'_> {
    /// The page as HTML without its active parts. `locate` says where each style sheet and image is
    /// to be loaded from. URLs within CSS stay, so show it under a content security policy.
    ///
    /// Every `<` in the result starts a tag that was written here, however a browser nests them.
    pub fn to_inert_html(&self, url: &Url, locate: impl Fn(&Url) -> Option<String>) -> String {
        let base = Base::of(self, url);
        let mut html = String::from("<!doctype html>");
        self.root().write_inert(&mut html, &|reference| locate(&base.resolve(reference)?));
        html
    }
}

impl Node<'_> {
    fn write_inert(self, html: &mut String, locate: &dyn Fn(&str) -> Option<String>) {
        let name = self.name();
        let is_style_sheet =
            || self.attribute("rel").is_some_and(|rel| rel.trim().eq_ignore_ascii_case("stylesheet"));
        if self.is_text() {
            return html.push_str(&escape(&self.content()));
        } else if DROPPED.split(' ').any(|each| each == name) || (name == "link" && !is_style_sheet()) {
            return;
        }
        let has_tags = self.is_element() && is_plain(&name);
        if has_tags {
            html.extend(["<", &name]);
            for (attribute, value) in self.attributes().filter(|(attribute, _)| is_plain(attribute)) {
                let value = match (&*name, &*attribute) {
                    ("link", "href") | ("img", "src") => locate(&value),
                    ("a", "href") => Some("#".into()),
                    ("use", "href" | "xlink:href") if value.starts_with('#') => Some(value.into()),
                    _ if attribute.starts_with("on")
                        || LOADING.iter().any(|part| attribute.contains(part)) =>
                    {
                        None
                    }
                    _ => Some(value.into()),
                };
                if let Some(value) = value {
                    html.extend([" ", &attribute, "=\"", &escape(&value), "\""]);
                }
            }
            html.push('>');
        }
        if name == "style" {
            html.push_str(&self.content().replace('<', "\\3c "));
        } else {
            self.children().for_each(|child| child.write_inert(html, locate));
        }
        if has_tags && self.data().flags & (VOID | NEWLY_VOID) == 0 {
            html.extend(["</", &name, ">"]);
        }
    }
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_:".contains(&byte))
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

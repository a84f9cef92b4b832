//! A crawl's pages in a browser.

use crawlcache::{Head, Headers};
use crawlcache_client::Fetched;
use crawlcache_core::Media;
use crawlcache_html::{LinkKind, Links};
use url::Url;

use super::Crawler;
use crate::changes::content_digest;
use crate::crawler::Task;
use crate::history::Seen;
use crate::render::{Rendered, Renderer};

impl<'a> Crawler<'a> {
    /// The renderer, if the crawl has one and this is a page.
    pub(super) fn renderer_for(&self, task: &Task, fetched: &Fetched) -> Option<&Renderer<'a>> {
        self.renderer.as_ref().filter(|_| {
            task.kind == LinkKind::Page
                && fetched.head.status == 200
                && fetched.head.media_type().media() == Media::Html
                && fetched.size <= self.plan.max_html_size
        })
    }

    /// The links of the rendered page. One that is incomplete is a `failure`, but still leads on.
    pub(super) async fn rendered_links<Turn: Future>(
        &self,
        renderer: &Renderer<'_>,
        url: &Url,
        turn: impl FnOnce() -> Turn,
        failure: &mut Option<String>,
        seen: &mut Seen,
    ) -> Links {
        let url = self.plan.profile.request(url).url;
        let rendered = match renderer.hit(&url).await {
            Some(hit) => Ok(hit),
            None => {
                let _turn = turn().await;
                renderer.render(&url).await
            }
        };
        match rendered {
            Ok(Rendered { snapshot, flaw, .. }) => {
                *failure = flaw.map(|flaw| format!("rendered incompletely: {flaw}"));
                let head = Head::new(200, Headers::from_iter([("Content-Type", "text/html; charset=utf-8")]));
                seen.content = content_digest(&head, &snapshot.html).unwrap_or(seen.content);
                seen.is_rendered = true;
                rebased(&Links::in_html(&snapshot.html, Some("utf-8")), &snapshot.url)
            }
            Err(error) => {
                *failure = Some(error.to_string());
                Links::default()
            }
        }
    }
}

/// A script may have taken the page to another URL, against which its links are to be resolved.
fn rebased(links: &Links, final_url: &str) -> Links {
    match Url::parse(final_url).map(|url| links.base(&url)) {
        Ok(base) => Links::from_stored(
            &[format!("{}{base}\n", LinkKind::Base as u8 as char).into_bytes(), links.to_stored()].concat(),
        ),
        Err(_) => links.clone(),
    }
}

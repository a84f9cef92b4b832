//! A crawl's pages in a browser.

use crawlcache::{Head, Headers};
use crawlcache_client::Fetched;
use crawlcache_core::Media;
use crawlcache_html::{LinkKind, Links};
use url::Url;

use super::Crawler;
use crate::changes::digest_and;
use crate::crawler::Task;
use crate::crawler::outline::Outline;
use crate::history::Seen;
use crate::render::{Rendered, Renderer};

const MOST_MISSING_SHOWN: usize = 20;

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
    ) -> (Links, Option<Outline>) {
        let url = super::page_url(url);
        let rendered = match renderer.hit(&url).await {
            Some(hit) => Ok(hit),
            None => {
                let _turn = turn().await;
                renderer.render(&url).await
            }
        };
        match rendered {
            Ok(Rendered { snapshot, flaw, .. }) => {
                for missing in &snapshot.missing {
                    if self.missing.borrow().len() < MOST_MISSING_SHOWN
                        && self.missing.borrow_mut().insert(missing.clone())
                    {
                        self.notice(&url, &format!("is rendered without {missing}"));
                    }
                }
                *failure = flaw.map(|flaw| format!("rendered incompletely: {flaw}"));
                let head = Head::new(200, Headers::from_iter([("Content-Type", "text/html; charset=utf-8")]));
                let (content, outline) =
                    digest_and(&head, &snapshot.html, |text| Outline::of(text, &snapshot.html)).unzip();
                seen.content = content.unwrap_or(seen.content);
                seen.is_rendered = true;
                (rebased(&Links::in_html(&snapshot.html, Some("utf-8")), &snapshot.url), outline)
            }
            Err(error) => {
                *failure = Some(error.to_string());
                (Links::default(), None)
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

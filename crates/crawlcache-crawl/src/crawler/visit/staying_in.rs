//! Keeping what a logged-out visitor gets out of a user's crawl.

use crawlcache::store::Change;
use crawlcache::{Key, Request};
use crawlcache_client::Fetched;
use crawlcache_html::LinkKind;

use super::Crawler;
use crate::crawler::login::{Login, ends_session, turns_away};
use crate::crawler::outline::Outline;

impl Crawler<'_> {
    /// Whether the login still holds after a download. If it does not, that is taken out of the cache.
    pub(super) async fn is_still_logged_in(&self, login: &Login, request: &Request, reply: &Fetched) -> bool {
        let _inquiry = login.inquiry.lock().await;
        let ends_session = ends_session(request, &reply.head);
        if !login.has_ended.get()
            && (ends_session || turns_away(reply))
            && self.is_shut_out(login, ends_session).await
        {
            login.has_ended.set(true);
            let place = self.fetcher.cache().stored_url(&request.url);
            let advice = "if a link logs out, add it to --ignore-regex, and export the cookies again";
            self.notice(&request.url, &format!("ended the login at or just before {place}; {advice}"));
        }
        if login.has_ended.get() {
            self.forget([reply.key]);
        }
        !login.has_ended.get()
    }

    pub(super) fn forget(&self, keys: impl IntoIterator<Item = Key>) {
        let entries = self.fetcher.cache().entries();
        keys.into_iter().filter(|_| entries.is_writable()).for_each(|key| entries.queue(Change::Delete(key)));
    }

    /// Asks again for pages that were let in. Once the session `has_ended`, other words are proof enough.
    async fn is_shut_out(&self, login: &Login, has_ended: bool) -> bool {
        for (url, wording) in login.witnesses() {
            self.rate.pass(self.plan.interval, async || ()).await;
            let mut request = self.request(&url);
            request.control.bypass = true;
            let Ok(now) = self.fetch(&request, LinkKind::Page).await else { continue };
            let reads_otherwise = Outline::noted(&now.notes).is_some_and(|it| it.wording != wording);
            if turns_away(&now) || (has_ended && reads_otherwise) {
                return true;
            }
        }
        false
    }
}

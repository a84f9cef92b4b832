//! Reading a store's records, a page at a time.

use crawlcache_core::{Layer, Record};
use url::Url;

use super::Entries;
use crate::store::{Listed, Page, Scan};
use crate::{Error, Filter, Location};

impl Entries<'_> {
    /// The records that `filter` selects, read a page at a time. Damaged ones are left out.
    pub fn records(&self, filter: &Filter) -> impl Iterator<Item = Result<Record, Error>> + use<> {
        let (filter, now) = (filter.clone(), self.cache.engine.now());
        let listed = match filter.url.as_ref().filter(|url| url.is_exact()) {
            Some(url) => self.list_exactly(filter.layer, url.prefixes()),
            None => Box::new(self.list(&[filter.layer], &filter.prefixes())),
        };
        listed.filter_map(move |listed| match listed {
            Ok(Ok(record)) => filter.matches(&record, now).then_some(Ok(record)),
            Ok(Err(_)) => None,
            Err(error) => Some(Err(error)),
        })
    }

    /// The records of the replies for exactly this URL.
    pub fn records_for(&self, url: &Url) -> Result<Vec<Record>, Error> {
        let url = self.cache.stored_url(url);
        let listed = self.list_exactly(Layer::Http, vec![url.clone()]);
        listed
            .filter_map(|it| it.map(|listed| listed.ok().filter(|record| record.url == url)).transpose())
            .collect()
    }

    /// At least the entries for these URLs. In a folder they come before all those that only start alike.
    pub(crate) fn list_exactly(
        &self,
        layer: Layer,
        urls: Vec<String>,
    ) -> Box<dyn Iterator<Item = Result<Listed, Error>> + Send> {
        if !matches!(self.cache.location(), Location::Folder(_)) {
            return Box::new(self.list(&[layer], &urls));
        }
        let cache = self.cache.clone();
        Box::new(urls.into_iter().flat_map(move |url| {
            let listed = cache.entries().list(&[layer], std::slice::from_ref(&url));
            listed.take_while(move |it| !matches!(it, Ok(Ok(record)) if record.url != url))
        }))
    }

    /// The records of these layers whose URLs start with one of `prefixes`, damaged ones too.
    pub fn list(
        &self,
        layers: &[Layer],
        prefixes: &[String],
    ) -> impl Iterator<Item = Result<Listed, Error>> + use<> {
        self.cache.flush();
        let with_prefixes =
            |layer: &Layer| prefixes.iter().map(|prefix| (*layer, prefix.clone())).collect::<Vec<_>>();
        let mut wanted: Vec<_> = layers.iter().flat_map(with_prefixes).rev().collect();
        let (cache, mut after) = (self.cache.clone(), None);
        let pages = std::iter::from_fn(move || {
            let (layer, prefix) = wanted.last()?;
            let scan = Scan { layer: *layer, prefix, after: after.take() };
            Some(match cache.entries().page_of(&scan) {
                Ok((mut page, is_walk)) => {
                    let scans =
                        wanted.iter().map(|(layer, prefix)| Scan { layer: *layer, prefix, after: None });
                    page.listed.retain(|listed| !is_walk || scans.clone().any(|scan| scan.selects(listed)));
                    after = page.next;
                    if after.is_none() {
                        wanted.truncate(if is_walk { 0 } else { wanted.len() - 1 });
                    }
                    page.listed.into_iter().map(Ok).collect()
                }
                Err(error) => {
                    wanted.clear();
                    vec![Err(error)]
                }
            })
        });
        pages.flatten()
    }

    /// The next page of `scan`, and whether the store has no index. Then it holds any entry, and one
    /// walk serves all scans.
    pub(super) fn page_of(&self, scan: &Scan<'_>) -> Result<(Page, bool), Error> {
        self.cache.engine.with_store(|store| match store.unindexed() {
            Some(all) => Ok((all.walk(scan.after.as_deref(), false)?, true)),
            None => Ok((store.scan(scan)?, false)),
        })
    }
}

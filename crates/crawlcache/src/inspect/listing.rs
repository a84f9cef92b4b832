//! Reading a store's records, a page at a time.

use crawlcache_core::{Layer, Record};
use url::Url;

use crate::store::{Listed, Page, Scan};
use crate::{Cache, Error, Filter, Location};

impl Cache {
    /// The records that `filter` selects, read a page at a time. Damaged ones are left out.
    pub fn records(&self, filter: &Filter) -> impl Iterator<Item = Result<Record, Error>> + use<> {
        let (filter, now) = (filter.clone(), self.engine.now());
        let listed = match filter.url.as_ref().filter(|url| url.is_exact()) {
            Some(url) => self.list_exactly(filter.layer, url.prefixes()),
            None => Box::new(self.list(filter.layer, filter.prefixes())),
        };
        listed.filter_map(move |listed| match listed {
            Ok(Ok(record)) => filter.matches(&record, now).then_some(Ok(record)),
            Ok(Err(_)) => None,
            Err(error) => Some(Err(error)),
        })
    }

    /// The records of the replies for exactly this URL.
    pub fn records_for(&self, url: &Url) -> Result<Vec<Record>, Error> {
        let url = self.stored_url(url);
        let listed = self.list_exactly(Layer::Http, vec![url.clone()]);
        listed
            .filter_map(|it| it.map(|listed| listed.ok().filter(|record| record.url == url)).transpose())
            .collect()
    }

    pub(crate) fn list(
        &self,
        layer: Layer,
        prefixes: Vec<String>,
    ) -> impl Iterator<Item = Result<Listed, Error>> + use<> {
        self.list_layers(&[layer], &prefixes)
    }

    /// At least the entries for these URLs. In a folder they come before all those that only start alike.
    pub(crate) fn list_exactly(
        &self,
        layer: Layer,
        urls: Vec<String>,
    ) -> Box<dyn Iterator<Item = Result<Listed, Error>> + Send> {
        if !matches!(self.location(), Location::Folder(_)) {
            return Box::new(self.list(layer, urls));
        }
        let cache = self.clone();
        Box::new(urls.into_iter().flat_map(move |url| {
            let listed = cache.list(layer, vec![url.clone()]);
            listed.take_while(move |it| !matches!(it, Ok(Ok(record)) if record.url != url))
        }))
    }

    pub(crate) fn list_layers(
        &self,
        layers: &[Layer],
        prefixes: &[String],
    ) -> impl Iterator<Item = Result<Listed, Error>> + use<> {
        self.flush();
        let with_prefixes =
            |layer: &Layer| prefixes.iter().map(|prefix| (*layer, prefix.clone())).collect::<Vec<_>>();
        let mut wanted: Vec<_> = layers.iter().flat_map(with_prefixes).rev().collect();
        let (cache, mut after) = (self.clone(), None);
        let pages = std::iter::from_fn(move || {
            let (layer, prefix) = wanted.last()?;
            let scan = Scan { layer: *layer, prefix, after: after.take() };
            Some(match cache.page_of(&scan) {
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
        self.engine.with_store(|store| match store.unindexed() {
            Some(all) => Ok((all.walk(scan.after.as_deref(), false)?, true)),
            None => Ok((store.scan(scan)?, false)),
        })
    }
}

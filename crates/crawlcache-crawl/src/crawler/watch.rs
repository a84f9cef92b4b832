//! A crawl that is made to find what changed.

use std::time::SystemTime;

use crawlcache::{Cache, Error, Mode};
use crawlcache_client::Fetcher;
use crawlcache_extract::watch::{RecordChanges, Watch};

use super::Plan;
use crate::changes::{Changes, View, changes, record_changes};

/// The plan, made to revalidate every page. `None` if the cache is offline, and can only compare
/// the crawls that it has.
pub fn refreshing(cache: &Cache, plan: &Plan) -> Option<Plan> {
    let mut plan = plan.clone();
    plan.profile.control.refresh = true;
    (cache.settings().policy.mode != Mode::Offline).then_some(plan)
}

/// What the crawl found that began after `began`; without that, what the last one found.
pub fn changes_since(
    fetcher: &Fetcher,
    plan: &Plan,
    view: &View,
    began: Option<SystemTime>,
) -> Result<Changes, Error> {
    let (cache, start) = (fetcher.cache(), fetcher.routed(plan.series()));
    // Or a record that cannot be written would be read from the queue, and the next run repeat this one.
    cache.flush();
    match changes(cache, &start, view) {
        Err(Error::Absent(_)) if began.is_some() => Err(Error::Absent(format!(
            "the crawl of {} left nothing to compare: no page answered, or the cache cannot be written",
            cache.stored_url(&start.url)
        ))),
        Ok(changes) if began.is_some_and(|began| changes.until < began) => Err(Error::Unavailable(
            "this crawl cannot be compared, because the cache cannot be written".into(),
        )),
        other => other,
    }
}

/// The same for the records on its pages.
pub fn record_changes_since(
    fetcher: &Fetcher,
    plan: &Plan,
    watch: &Watch<'_>,
    began: Option<SystemTime>,
) -> Result<RecordChanges, Error> {
    // This fails if the crawl was not recorded.
    changes_since(fetcher, plan, &View::default(), began)?;
    record_changes(fetcher.cache(), &fetcher.routed(plan.series()), watch)
}

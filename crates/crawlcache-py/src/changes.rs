//! `Cache.changes` and `Cache.diff`. Their results cross over as the command's JSON.

use std::num::NonZeroUsize;
use std::time::{Duration, SystemTime};

use crawlcache_client::{Device, Fetcher, Profile, Transport};
use crawlcache_core::parse_url;
use crawlcache_crawl::changes::{Changes, View, all_changes, check_view};
use crawlcache_crawl::{Plan, changes_since, crawl, parse_filter, parse_rate, refreshing};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::cache::Cache;
use crate::errors::wrong;
use crate::options::{Given, given};

const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);

fn view(options: &Bound<'_, PyDict>) -> PyResult<View> {
    let list =
        |name| given(options).find(|it| it.name == name).map_or(Ok(Vec::new()), |it| it.each(Given::text));
    View::new(&list("selector")?, &list("exclude")?, &list("ignore_fields")?)
        .map_err(|error| wrong("selector", error))
}

fn plan(url: &str, options: &Bound<'_, PyDict>) -> PyResult<(Plan, Transport)> {
    let profile = parse_url(url).and_then(|url| Profile::new(&url, Device::default(), None));
    let (mut plan, mut transport) =
        (Plan::new(profile.map_err(|error| wrong("url", error))?), Transport::for_crawl());
    for option in given(options) {
        let count = || option.take::<NonZeroUsize>("a whole number above 0").map(usize::from);
        let filters = || option.each(|each| each.check(parse_filter(&each.text()?)));
        match option.name.as_str() {
            "headers" => {
                for (name, value) in
                    option.take::<std::collections::BTreeMap<String, String>>("a dict of strings")?
                {
                    option.check(plan.profile.set_header(&name, &value))?;
                }
            }
            "single_page" => plan.scope.single_page = option.switch()?,
            "no_parent" => plan.scope.no_parent = option.switch()?,
            "follow_traps" => plan.scope.follow_traps = option.switch()?,
            "include_regex" => plan.scope.include = filters()?,
            "ignore_regex" => plan.scope.ignore = filters()?,
            "ignore_robots_txt" => plan.obey_robots = !option.switch()?,
            "max_visited_urls" => plan.max_visited = count()?,
            "workers" => plan.workers = count()?,
            "max_reqs_per_sec" => {
                plan.interval = option.check(parse_rate(&option.take::<f64>("a number")?.to_string()))?
            }
            "timeout" => transport.set_timeout(option.duration()?),
            "retries" => plan.retries = option.take("a whole number")?,
            "proxy" => transport.proxy = Some(option.check(Transport::parse_proxy(&option.text()?))?),
            _ => return Err(option.unknown()),
        }
    }
    Ok((plan, transport))
}

/// Crawls until done, or until a signal handler raises.
fn run_crawl(fetcher: &Fetcher, plan: &Plan) -> PyResult<()> {
    let mut signalled = Ok(());
    let stop = async {
        while signalled.is_ok() {
            tokio::time::sleep(SIGNAL_INTERVAL).await;
            signalled = Python::attach(|py| py.check_signals());
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(crawl(fetcher, plan, &|_| {}, stop));
    runtime.shutdown_background();
    signalled
}

/// Crawls in refresh mode, and says when that began; an offline cache does not.
pub(crate) fn crawl_again(
    py: Python<'_>,
    cache: &Cache,
    url: &str,
    options: &Bound<'_, PyDict>,
) -> PyResult<(Fetcher, Plan, Option<SystemTime>)> {
    let ((plan, transport), mut began) = (plan(url, options)?, None);
    let fetcher = Fetcher::new(cache.inner.clone(), transport);
    if let Some(plan) = refreshing(&cache.inner, &plan) {
        began = Some(SystemTime::now());
        py.detach(|| run_crawl(&fetcher, &plan))?;
    }
    Ok((fetcher, plan, began))
}

#[pyfunction]
pub(crate) fn changes(
    py: Python<'_>,
    cache: &Cache,
    url: Option<&str>,
    view: &Bound<'_, PyDict>,
    crawl: &Bound<'_, PyDict>,
) -> PyResult<String> {
    let view = self::view(view)?;
    cache.run(py, |cache| check_view(cache, &view))?;
    let all = match (url, given(crawl).next()) {
        (None, Some(option)) => return Err(wrong(&option.name, "without a URL nothing is crawled")),
        (None, None) => cache.run(py, |cache| all_changes(cache, &view))?,
        (Some(url), _) => {
            let (fetcher, plan, began) = crawl_again(py, cache, url, crawl)?;
            vec![cache.run(py, |_| changes_since(&fetcher, &plan, &view, began))?]
        }
    };
    Ok(Changes::all_to_json(&all).to_string())
}

/// As JSON, and as text.
#[pyfunction]
pub(crate) fn diff(
    py: Python<'_>,
    cache: &Cache,
    url: &str,
    view: &Bound<'_, PyDict>,
    source: bool,
) -> PyResult<(String, String)> {
    let (url, view) = (parse_url(url).map_err(|error| wrong("url", error))?, self::view(view)?);
    if source && !view.is_whole() {
        return Err(wrong("source", "the source is compared whole, without selectors"));
    }
    let diff =
        cache.run(py, |cache| crawlcache_crawl::changes::diff(cache, &url, (!source).then_some(&view)))?;
    Ok((diff.to_json().to_string(), diff.render(|_, text| text.to_owned())))
}

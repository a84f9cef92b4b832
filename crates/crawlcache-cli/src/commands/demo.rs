use std::io::Write;
use std::time::Duration;

use crawlcache::{Cache, Layer, Location, Settings};
use crawlcache_client::{Device, Fetcher, Profile, Transport};
use crawlcache_core::units::show_size;
use crawlcache_crawl::Plan;
use serde_json::json;

use super::crawl::{crawl_showing_progress, summary};
use super::demo_site::DemoSite;
use crate::args::Common;
use crate::{exit, terminal};

pub(crate) fn run(common: &Common, out: &mut dyn Write) -> anyhow::Result<u8> {
    let site = DemoSite::start()?;
    let folder = tempfile::tempdir()?;
    let open = || Cache::open(&Location::Folder(folder.path().into()), Settings::default());
    let plan = Plan {
        interval: Duration::from_millis(20),
        ..Plan::new(Profile::new(&site.url, Device::Desktop, None)?)
    };
    let mut text = format!("Serving an almanac of the numbers 1 to 100 at {}\n", site.url);
    let mut runs = Vec::new();
    for title in ["First crawl", "Second crawl"] {
        let fetcher =
            Fetcher::new(open()?, Transport { ignore_proxy_variables: true, ..Transport::default() });
        let report = crawl_showing_progress(&fetcher, &plan, false, |_| {})?;
        if report.interrupted {
            return Ok(exit::INTERRUPTED);
        }
        let (counts, requests) = (fetcher.cache().counts(), site.take_request_count());
        text += &format!("\n{title}\n{}The site got {requests} requests.\n", summary(&report, &counts));
        runs.push(json!({ "requests": requests, "seconds": report.elapsed.as_secs_f64(), "bytes_saved": counts.bytes_saved() }));
    }
    let stats = open()?.stats()?;
    let (entries, size) = stats.total(Layer::Http);
    if common.wants_json() {
        terminal::print_json(
            out,
            &json!({ "crawls": runs, "entries": entries, "size": size, "stored_size": stats.stored_size }),
        )?;
    } else {
        writeln!(
            out,
            "{text}\nThe cache held {entries} replies, {} in all, in {} on disk.",
            show_size(size),
            show_size(stats.stored_size)
        )?;
    }
    Ok(exit::FINE)
}

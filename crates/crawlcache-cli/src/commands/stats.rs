use std::io::Write;

use crawlcache::{Layer, Outcome, Settings};
use crawlcache_core::units::{show_duration, show_size};
use serde_json::{Value, json};

use crate::args::Common;
use crate::terminal::counted;
use crate::{exit, terminal};

const SITES_SHOWN: usize = 20;

pub(crate) fn run(common: &Common, out: &mut dyn Write) -> anyhow::Result<u8> {
    let cache = common.open_existing(Settings::default(), None)?;
    let stats = cache.stats()?;
    let (counts, (entries, size)) = (&stats.counts, stats.total(Layer::Http));
    let mut sites: Vec<_> = stats.sites.iter().filter(|site| site.layer == Layer::Http).collect();
    sites.sort_by_key(|site| std::cmp::Reverse(site.size));
    let [hits, revalidations, stale, misses] =
        [Outcome::Hit, Outcome::Revalidated, Outcome::Stale, Outcome::Miss]
            .map(|outcome| counts.get(outcome.name()));
    let [extracted, refused, calls, calls_saved] =
        ["extracted/pages", "extracted/refusals", "llm/calls", "saved/llm-calls"]
            .map(|name| counts.get(name));
    let (snapshots, _) = stats.total(Layer::Page);

    if common.wants_json() {
        let report = json!({
            "location": cache.location().to_string(),
            "entries": entries, "size": size, "stored_size": stats.stored_size,
            "hits": hits, "revalidations": revalidations, "stale": stale, "misses": misses,
            "bytes_saved": counts.bytes_saved(), "time_saved": counts.time_saved().as_secs_f64(),
            "snapshots": snapshots, "renders": counts.renders(), "renders_saved": counts.renders_saved(),
            "render_time_saved": counts.render_time_saved().as_secs_f64(),
            "llm_calls": calls, "llm_calls_saved": calls_saved,
            "counters": counts.0,
            "sites": sites.iter().map(|site| json!({ "host": site.name, "entries": site.entries, "size": site.size })).collect::<Value>(),
        });
        terminal::print_json(out, &report)?;
        return Ok(exit::FINE);
    }
    writeln!(out, "Cache     {}", terminal::line(&cache.location().to_string()))?;
    writeln!(out, "Replies   {entries} from {}", counted(sites.len() as u64, "host", "hosts"))?;
    writeln!(out, "Size      {} stored, for {} of bodies", show_size(stats.stored_size), show_size(size))?;
    writeln!(out, "Requests  {hits} hit, {revalidations} revalidated, {stale} stale, {misses} missed")?;
    writeln!(
        out,
        "Saved     {} of downloads, {} of request time",
        show_size(counts.bytes_saved()),
        show_duration(counts.time_saved())
    )?;
    if snapshots + counts.renders() > 0 {
        let (stored, made) =
            (counted(snapshots, "page", "pages"), counted(counts.renders(), "render", "renders"));
        let (saved, time) = (counts.renders_saved(), show_duration(counts.render_time_saved()));
        writeln!(out, "Rendered  {stored}; {made} made, {saved} saved ({time})")?;
    }
    if extracted > 0 {
        let (pages, calls) = (counted(extracted, "page", "pages"), counted(calls, "LLM call", "LLM calls"));
        writeln!(out, "Extracted {pages}, {refused} refused; {calls} made, {calls_saved} saved")?;
    }
    for (title, group) in [("Misses", "miss/"), ("Refused", "refused/"), ("Faults", "fault/")] {
        let details: Vec<String> = counts
            .0
            .iter()
            .filter_map(|(name, count)| Some(format!("{count} {}", name.strip_prefix(group)?)))
            .collect();
        if !details.is_empty() {
            writeln!(out, "{title:<9} {}", terminal::line(&details.join(", ")))?;
        }
    }
    for (index, site) in sites.iter().take(SITES_SHOWN).enumerate() {
        let gap = if index == 0 { "\n" } else { "" };
        writeln!(
            out,
            "{gap}{:>9} {:>9}  {}",
            site.entries,
            show_size(site.size),
            terminal::line(&site.name)
        )?;
    }
    if sites.len() > SITES_SHOWN {
        writeln!(out, "… and {} more; --output=json lists all", sites.len() - SITES_SHOWN)?;
    }
    Ok(exit::FINE)
}

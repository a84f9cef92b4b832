//! `rm`, `gc` and `verify`.

use std::io::Write;

use crawlcache::{Invalid, Settings};
use crawlcache_core::units::show_size;
use serde_json::{Value, json};

use crate::args::{Common, GcArgs, RmArgs};
use crate::terminal::counted;
use crate::{exit, terminal};

pub(crate) fn rm(common: &Common, args: &RmArgs, out: &mut dyn Write) -> anyhow::Result<u8> {
    let filter = args.filter.filter();
    let is_partial = args.filter.is_narrower_than_host();
    if !(args.all || is_partial || filter.url.is_some() || filter.host.is_some()) {
        return Err(Invalid::new(
            "selection",
            "",
            "give a pattern or a filter, or --all to remove everything",
        )
        .into());
    }
    let cache = common.open_existing(Settings::default(), None)?;
    let removed = if is_partial {
        cache.upkeep().remove(&filter)?
    } else {
        cache.upkeep().clear(filter.host.as_ref())?
    };
    if common.wants_json() {
        terminal::print_json(out, &json!({ "removed": removed }))?;
    } else {
        writeln!(out, "Removed {}.", counted(removed, "reply", "replies"))?;
    }
    Ok(exit::FINE)
}

pub(crate) fn gc(common: &Common, args: &GcArgs, out: &mut dyn Write) -> anyhow::Result<u8> {
    let settings = args.storage.apply(Settings { policy: args.freshness.policy(), ..Settings::default() });
    let done = common.open_existing(settings, None)?.upkeep().collect_garbage(args.expired)?;
    if common.wants_json() {
        let report = json!({
            "damaged": done.damaged, "expired": done.expired, "evicted": done.evicted,
            "size_before": done.size_before, "size_after": done.size_after,
        });
        terminal::print_json(out, &report)?;
    } else {
        writeln!(
            out,
            "Removed {} damaged, {} expired and {} over the size cap.",
            done.damaged, done.expired, done.evicted
        )?;
        writeln!(
            out,
            "The cache went from {} to {}.",
            show_size(done.size_before),
            show_size(done.size_after)
        )?;
    }
    Ok(exit::FINE)
}

pub(crate) fn verify(common: &Common, out: &mut dyn Write) -> anyhow::Result<u8> {
    let found = common.open_existing(Settings::default(), None)?.upkeep().verify()?;
    let is_sound = found.damaged.is_empty() && found.store_damage.is_none();
    if common.wants_json() {
        let damaged: Value = found
            .damaged
            .iter()
            .map(|each| json!({ "url": each.url, "damage": each.damage.to_string() }))
            .collect();
        terminal::print_json(
            out,
            &json!({ "sound": found.sound, "damaged": damaged, "store_damage": found.store_damage }),
        )?;
    } else {
        for each in &found.damaged {
            writeln!(out, "damaged: {}: {}", terminal::line(&each.url), each.damage)?;
        }
        if let Some(why) = &found.store_damage {
            writeln!(out, "damaged: the database: {}", terminal::line(why))?;
        }
        let advice =
            if is_sound { "" } else { " `crawlcache gc` repairs the cache and keeps what is sound." };
        writeln!(
            out,
            "{} sound, {} damaged.{advice}",
            counted(found.sound, "entry", "entries"),
            found.damaged.len()
        )?;
    }
    Ok(if is_sound { exit::FINE } else { exit::FAILED })
}

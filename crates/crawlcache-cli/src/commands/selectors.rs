//! `selectors ls`, `show`, `edit` and `rm`.

use std::io::Write;

use crawlcache::Settings;
use crawlcache_core::units::show_duration;
use crawlcache_extract::{
    StoredSet, clear_selector_sets, edit_selector_set, remove_selector_set, selector_set, selector_sets,
};
use serde_json::json;

use crate::args::{Common, SelectorsCommand, read_text};
use crate::terminal::counted;
use crate::{exit, terminal};

pub(crate) fn run(
    common: &Common,
    command: Option<SelectorsCommand>,
    out: &mut dyn Write,
) -> anyhow::Result<u8> {
    let cache = common.open_existing(Settings::default(), None)?;
    let mut report = |json, text: String| {
        if common.wants_json() { terminal::print_json(out, &json) } else { out.write_all(text.as_bytes()) }
    };
    match command.unwrap_or(SelectorsCommand::Ls { host: None }) {
        SelectorsCommand::Ls { host } => {
            let sets = selector_sets(&cache, host.as_ref())?;
            report(sets.iter().map(StoredSet::to_json).collect(), sets.iter().map(row).collect())?;
        }
        SelectorsCommand::Show { id } => {
            let set = serde_json::to_string_pretty(&selector_set(&cache, &id)?.set)?;
            writeln!(out, "{}", super::extract::printable_json(&set))?;
        }
        SelectorsCommand::Edit { id, file } => {
            edit_selector_set(&cache, &id, &read_text(&file, "selector set")?)?;
            report(json!({ "edited": id }), "Replaced the set's selectors.\n".into())?;
        }
        SelectorsCommand::Rm { ids, host, .. } => {
            ids.iter().try_for_each(|id| selector_set(&cache, id).map(drop))?;
            ids.iter().try_for_each(|id| remove_selector_set(&cache, id))?;
            let removed =
                if ids.is_empty() { clear_selector_sets(&cache, host.as_ref())? } else { ids.len() };
            report(
                json!({ "removed": removed }),
                format!("Removed {}.\n", counted(removed as u64, "set", "sets")),
            )?;
        }
    }
    Ok(exit::FINE)
}

fn row(stored: &StoredSet) -> String {
    let age = show_duration(stored.changed_at.elapsed().unwrap_or_default());
    let origin =
        stored.examples.map_or("edited".into(), |count| counted(count as u64, "example", "examples"));
    let kind = if stored.set.records.is_some() { "list" } else { "detail" };
    let fields = stored.set.fields.keys().cloned().collect::<Vec<_>>().join(", ");
    format!(
        "{}\n",
        terminal::line(&format!(
            "{}  {age:>6}  {origin:<11} {kind:<6}  {}  {fields}",
            stored.id, stored.site
        ))
    )
}

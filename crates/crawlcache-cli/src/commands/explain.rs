use std::io::Write;
use std::time::SystemTime;

use crawlcache_client::{Fetcher, Transport};
use serde_json::{Value, json};

use crate::args::{Common, OneRequest};
use crate::{exit, terminal};

pub(crate) fn run(common: &Common, args: &OneRequest, out: &mut dyn Write) -> anyhow::Result<u8> {
    let profile = args.shape.profile(&args.url)?;
    let cache = common.open_existing(args.settings(), Some(&args.url))?;
    let fetcher = Fetcher::new(cache.clone(), args.shape.transport(Transport::default()));
    let explanation = cache.explain(&fetcher.routed(args.request(&profile, profile.start())))?;
    if !common.wants_json() {
        writeln!(out, "{}", terminal::block(&explanation.to_string()))?;
        return Ok(exit::FINE);
    }
    let now = SystemTime::now();
    let differences = explanation.nearest.iter().flat_map(|(_, differences)| differences);
    let report = json!({
        "verdict": explanation.verdict(),
        "reason": explanation.decision.reason.name(),
        "url": explanation.url,
        "key": explanation.key.to_string(),
        "stored": explanation.stored.as_ref().map(|(record, _)| record.to_json(now)),
        "nearest": explanation.nearest.as_ref().map(|(record, _)| record.to_json(now)),
        "differences": differences.map(|each| json!({ "part": each.part, "requested": each.requested, "stored": each.stored })).collect::<Value>(),
    });
    terminal::print_json(out, &report)?;
    Ok(exit::FINE)
}

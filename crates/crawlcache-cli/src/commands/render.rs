use std::io::{self, IsTerminal, Write};

use anyhow::Context;
use crawlcache::Outcome;
use crawlcache_client::{Fetcher, Transport};
use crawlcache_core::units::show_duration;
use crawlcache_crawl::render::{RenderError, Rendered, Renderer};
use serde_json::{Value, json};

use crate::args::{Common, RenderArgs};
use crate::{exit, terminal};

pub(crate) fn run(common: &Common, args: &RenderArgs, out: &mut dyn Write) -> anyhow::Result<u8> {
    let profile = args.request.profile(&args.url)?;
    let mut options = args.browser.options(&args.request)?;
    options.screenshot = args.screenshot.is_some();
    let settings = args.browser.apply(args.storage.apply(args.request.policy.settings()));
    let cache = common.open(settings, Some(&args.url))?;
    let fetcher = Fetcher::new(cache.clone(), args.request.transport(Transport::default()));
    let url = cache.stored_url(&args.url);

    let runtime = super::runtime()?;
    let rendered = runtime.block_on(Renderer::new(&fetcher, &profile, options).render(&args.url));
    // A name look-up that hangs must not keep us from ending.
    runtime.shutdown_background();
    let rendered = rendered.map_err(|error| describe(error, &url))?;
    let page = &rendered.snapshot;

    if let Some((path, png)) = args.screenshot.as_ref().zip(page.screenshot.as_ref()) {
        terminal::write_private(path, png).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let html = String::from_utf8_lossy(&page.html);
    if common.wants_json() {
        let replies = page.replies.iter().map(|reply| {
            let body = serde_json::from_slice(&reply.body)
                .unwrap_or_else(|_| Value::from(String::from_utf8_lossy(&reply.body)));
            json!({ "url": reply.url, "status": reply.status, "body": body })
        });
        let final_url = page.url.parse().map_or_else(|_| page.url.clone(), |url| cache.stored_url(&url));
        let report = json!({
            "url": url, "final_url": final_url, "status": page.status, "html": html,
            "replies": replies.collect::<Value>(),
            "cache": rendered.outcome.name(), "reason": rendered.reason.name(), "age": rendered.age.as_secs_f64(),
            "refused": rendered.refusal.map(|refusal| refusal.name()), "flaw": rendered.flaw,
            "missing": page.missing,
        });
        terminal::print_json(out, &report)?;
    } else {
        terminal::say(&format!("{} {url}: {}", page.status, provenance(&rendered)));
        page.missing.iter().for_each(|missing| terminal::say(&format!("note: rendered without {missing}")));
        let text = if io::stdout().is_terminal() { terminal::block(&html).into() } else { html };
        writeln!(out, "{text}")?;
    }
    Ok(if rendered.flaw.is_some() || page.status >= 400 { exit::FAILED } else { exit::FINE })
}

/// Names the URL, unless the fault is in a setting.
pub(super) fn describe(error: RenderError, url: &str) -> anyhow::Error {
    match error {
        RenderError::Invalid(invalid) => invalid.into(),
        RenderError::NoBrowser(_) => error.into(),
        _ => anyhow::Error::from(error).context(url.to_owned()),
    }
}

fn provenance(rendered: &Rendered) -> String {
    let (age, reason) = (show_duration(rendered.age), rendered.reason);
    match (rendered.outcome, &rendered.flaw, rendered.refusal) {
        (Outcome::Hit, ..) => format!("hit, {age} old"),
        (Outcome::Revalidated, ..) => "revalidated without a browser".into(),
        (Outcome::Stale, ..) => format!("stale, {age} old, because the site failed"),
        (_, Some(flaw), _) => format!("incomplete, and not stored: {flaw}"),
        (_, _, Some(refusal)) => format!("rendered ({reason}), not stored ({refusal})"),
        _ => format!("rendered ({reason})"),
    }
}

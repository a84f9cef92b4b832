use std::io::{self, IsTerminal, Write};

use anyhow::{Context, bail};
use base64::Engine;
use crawlcache::{Head, Outcome};
use crawlcache_client::{FetchError, Fetched, Fetcher, Transport};
use crawlcache_core::Media;
use crawlcache_core::units::{show_duration, show_size};
use crawlcache_html::decode_text;
use serde_json::json;

use crate::args::{Common, GetArgs};
use crate::{exit, terminal};

pub(crate) fn run(common: &Common, args: &GetArgs, out: &mut dyn Write) -> anyhow::Result<u8> {
    let asked = &args.request;
    let profile = asked.shape.profile(&asked.url)?.new_session();
    let cache = common.open(args.storage.apply(asked.settings()), Some(&asked.url))?;
    let fetcher = Fetcher::new(cache.clone(), asked.shape.transport(Transport::default()));
    let runtime = super::runtime()?;

    let mut request = asked.request(&profile, profile.start());
    let mut redirects = Vec::new();
    let (url, fetched) = loop {
        let url = cache.stored_url(&request.url);
        let fetched = match runtime.block_on(fetcher.fetch(&request)) {
            Err(FetchError::TooLarge(oversize, limit))
                if !common.wants_json() && !io::stdout().is_terminal() =>
            {
                terminal::say(&format!(
                    "{} {url}: not stored, as it is larger than {}",
                    oversize.head.status,
                    show_size(limit)
                ));
                let code = exit_code(&oversize.head);
                io::copy(&mut oversize.into_reader(&runtime)?, out)?;
                return Ok(code);
            }
            Err(FetchError::Offline(miss)) => bail!(miss),
            other => other.with_context(|| url.clone())?,
        };
        profile.keep_cookies(&request.url, &fetched);
        if !common.wants_json() {
            terminal::say(&format!("{} {url}: {}", fetched.head.status, provenance(&fetched)));
        }
        let Some(target) = fetched.head.redirect_target(&request.url).filter(|_| args.max_redirects > 0)
        else {
            break (url, fetched);
        };
        if redirects.len() >= args.max_redirects {
            bail!("{url}: more than {} redirects in a row", args.max_redirects);
        }
        redirects.push(json!({ "url": url, "status": fetched.head.status, "cache": fetched.outcome.name() }));
        // As in browsers, only 307 and 308 repeat a request's body.
        let repeats =
            request.method == "HEAD" || (matches!(fetched.head.status, 307 | 308) && request.method != "GET");
        request = if repeats { asked.request(&profile, &target) } else { profile.request(&target) };
    };

    let media_type = fetched.head.media_type();
    let text = || decode_text(&fetched.body, media_type.parameter("charset"));
    if common.wants_json() {
        let mut headers = fetched.head.headers.clone();
        headers.remove("set-cookie");
        let mut reply = json!({
            "url": url, "status": fetched.head.status, "headers": headers.to_json(), "redirects": redirects,
            "cache": fetched.outcome.name(), "reason": fetched.reason.name(), "age": fetched.age.as_secs_f64(),
            "refused": fetched.refusal.map(|refusal| refusal.name()),
        });
        match media_type.media() {
            Media::Binary => {
                reply["body_base64"] = base64::engine::general_purpose::STANDARD.encode(&fetched.body).into()
            }
            _ => reply["body"] = text().into(),
        }
        terminal::print_json(out, &reply)?;
    } else if io::stdout().is_terminal() {
        out.write_all(terminal::block(&text()).as_bytes())?;
    } else {
        out.write_all(&fetched.body)?;
    }
    Ok(if fetched.failure().is_some() { exit::FAILED } else { exit_code(&fetched.head) })
}

fn exit_code(head: &Head) -> u8 {
    if head.status >= 400 { exit::FAILED } else { exit::FINE }
}

fn provenance(fetched: &Fetched) -> String {
    let age = show_duration(fetched.age);
    match (fetched.outcome, fetched.refusal) {
        (Outcome::Hit, _) => format!("hit, {age} old"),
        (Outcome::Stale, _) => format!("stale, {age} old, because the site failed"),
        (Outcome::Miss, Some(refusal)) => format!("miss ({}), not stored ({refusal})", fetched.reason),
        (outcome, _) => format!("{outcome} ({})", fetched.reason),
    }
}

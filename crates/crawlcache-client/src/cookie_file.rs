//! `cookies.txt`, as curl, wget and browser extensions write it.

use std::time::{SystemTime, UNIX_EPOCH};

use cookie_store::CookieStore;
use url::Url;

/// Ten years, which is as good as for ever.
const LONGEST_LIFE: f64 = 315e6;

/// The cookies that have not expired. An error names the line, and never shows a value.
pub(crate) fn parse(text: &str) -> Result<CookieStore, String> {
    if text.trim_start().starts_with(['[', '{']) {
        return Err("line 1: this is JSON; export the cookies in the Netscape format".into());
    }
    let mut store = CookieStore::default();
    for (number, line) in (1..).zip(text.split(['\n', '\r'])) {
        let line = line.trim_start().trim_prefix("#HttpOnly_");
        if !line.trim().is_empty() && !line.starts_with('#') {
            add(&mut store, line).map_err(|why| format!("line {number}: {why}"))?;
        }
    }
    Ok(store)
}

fn add(store: &mut CookieStore, line: &str) -> Result<(), String> {
    // Copying the file from a terminal makes spaces of its tabs.
    let fields: Vec<_> = match line.contains('\t') {
        true => line.trim_end().split('\t').map(str::trim).collect(),
        false => line.split_whitespace().collect(),
    };
    let [domain, subdomains, path, secure, expires, name, value @ ..] = &fields[..] else {
        return Err(
            "it needs seven fields with tabs between: domain, subdomains, path, secure, expiry, name, value"
                .into(),
        );
    };
    if value.len() > 1 && line.contains('\t') {
        return Err("it has more than seven fields".into());
    }
    let switch = |text: &str, field| {
        text.to_ascii_lowercase()
            .parse::<bool>()
            .map_err(|_| format!("its {field} field must be TRUE or FALSE"))
    };
    let (has_subdomains, is_secure) = (switch(subdomains, "second")?, switch(secure, "fourth")?);
    let expires =
        if expires.is_empty() { Some(0.0) } else { expires.parse::<f64>().ok().filter(|it| it.is_finite()) };
    let expires = expires.ok_or("its fifth field must be the seconds since 1970, or 0")?;
    let value = value.join(" ");
    if !path.starts_with('/') {
        return Err("its third field must be a path".into());
    } else if [*name, *path, &value]
        .iter()
        .any(|it| it.contains(|each: char| each == ';' || each.is_control()))
    {
        return Err("it has a semicolon or a control character".into());
    }
    // wget adds the port, and curl writes an IPv6 address without brackets.
    let domain = domain.trim_start_matches('.');
    let url =
        Url::parse(&format!("https://{domain}/")).or_else(|_| Url::parse(&format!("https://[{domain}]/")));
    let url = url.map_err(|_| "its first field must be a domain")?;

    let life = expires - SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    if name.is_empty() || (expires > 0.0 && life < 1.0) {
        return Ok(());
    }
    let mut cookie = format!("{name}={value}; Path={path}");
    cookie.extend(url.domain().filter(|_| has_subdomains).map(|domain| format!("; Domain={domain}")));
    cookie.extend(is_secure.then_some("; Secure"));
    cookie.extend((expires > 0.0).then(|| format!("; Max-Age={:.0}", life.min(LONGEST_LIFE))));
    store.parse(&cookie, &url).map(drop).map_err(|error| error.to_string())
}

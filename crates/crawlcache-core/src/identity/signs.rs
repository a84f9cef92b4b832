//! What names, values and URLs give away about their purpose.

use percent_encoding::percent_decode_str;
use url::{Position, Url};

use crate::secrets::{self, has_any, squeeze};

/// Shorter values are states, such as `EUR`, and not identifiers.
const SHORTEST_IDENTIFIER: usize = 16;
const PREFERENCES: &[&str] = &[
    "lang", "locale", "currency", "country", "region", "i18n", "l10n", "pref", "market", "theme", "timezone",
    "zipcode", "postcode", "postal",
];
const PREFERENCE_WORDS: &[&str] = &["cur", "curr", "ccy", "lng", "lc", "hl", "tz", "zip", "store", "units"];

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|each: char| !each.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

fn has_word(text: &str, wanted: &[&str]) -> bool {
    words(text).any(|word| wanted.iter().any(|each| word.eq_ignore_ascii_case(each)))
}

/// Analytics, load balancers and bot managers set these, and no page depends on them.
pub(crate) fn is_ignored_cookie(name: &str) -> bool {
    const NAMES: &[&str] = &[
        "_ga",
        "_gid",
        "_fbp",
        "_fbc",
        "_clck",
        "_clsk",
        "_uetsid",
        "_uetvid",
        "_ttp",
        "__gads",
        "__gpi",
        "__cf_bm",
        "_cfuvid",
        "__cflb",
        "cf_clearance",
        "ak_bmsc",
        "bm_sv",
        "bm_sz",
        "bm_mi",
        "_abck",
        "datadome",
        "awselb",
        "gclb",
        "serverid",
        "routeid",
    ];
    const PREFIXES: &[&str] = &[
        "_ga_",
        "_gat",
        "_gcl_",
        "__utm",
        "_hj",
        "_pk_",
        "_ym_",
        "ajs_",
        "awsalb",
        "bigipserver",
        "arraffinity",
        "incap_ses_",
        "visid_incap_",
    ];
    let name = name.to_ascii_lowercase();
    NAMES.contains(&name.as_str()) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether a cookie of this name holds a choice, such as a language.
pub(crate) fn is_preference(name: &str) -> bool {
    !is_session_name(name) && (has_any(&squeeze(name), PREFERENCES) || has_word(name, PREFERENCE_WORDS))
}

pub(super) fn is_session_name(name: &str) -> bool {
    let word = squeeze(name);
    !is_form_token(name, false)
        && (has_any(&word, &["sess", "auth", "token", "login", "jwt", "identity", "remember"])
            || word.ends_with("sid"))
}

/// Whether a cookie's value is readable, and so says something by itself.
pub(super) fn is_plain(value: &[u8]) -> bool {
    value.len() < SHORTEST_IDENTIFIER
        || value.iter().all(|byte| byte.is_ascii_lowercase() || b"-_ ".contains(byte))
}

/// Whether a field or header changes with each form, and says nothing about who sends it. Next to
/// a password, no token is the credential.
pub(crate) fn is_form_token(name: &str, next_to_password: bool) -> bool {
    const SURE: &[&str] = &[
        "csrf",
        "xsrf",
        "forgery",
        "authenticity",
        "requestverification",
        "nonce",
        "viewstate",
        "eventvalidation",
        "captcha",
        "turnstile",
        "formkey",
        "formbuildid",
    ];
    let word = squeeze(name);
    has_any(&word, SURE)
        || name == "_token"
        || (next_to_password && has_any(&word, &["token", "timestamp", "execution"]))
}

fn path_and_query(url: &Url) -> &str {
    &url[Position::BeforePath..Position::AfterQuery]
}

/// Whether this looks like the address of a login form or link.
pub(super) fn is_login_url(url: &Url) -> bool {
    has_any(&squeeze(url.path()), &["login", "logon", "signin", "anmeld", "connexion"])
        || has_word(
            url.path(),
            &["auth", "authenticate", "session", "sessions", "sso", "magic", "oauth", "saml"],
        )
}

/// Whether posted fields prove who the user is without a password: by a one-time code, or by the
/// word of another site.
pub(super) fn has_proof(fields: &[(String, Vec<u8>)]) -> bool {
    const SURE: &[&str] =
        &["idtoken", "samlresponse", "wresult", "verificationcode", "smscode", "authcode", "logincode"];
    let names = || fields.iter().filter(|(_, value)| !value.is_empty()).map(|(name, _)| name.as_str());
    let has_one_of = |wanted: &[&str]| names().any(|name| wanted.contains(&squeeze(name).as_str()));
    names().any(|name| has_any(&squeeze(name), SURE) || has_word(name, &["otp", "totp", "2fa", "mfa"]))
        || has_one_of(&["credential", "assertion"])
        || (has_one_of(&["code"]) && has_one_of(&["email", "phone", "user", "username", "login"]))
}

/// Whether a query has a password, or is an OAuth server's answer.
pub(super) fn query_logs_in(url: &Url) -> bool {
    let has = |wanted: &str, shortest: usize| {
        url.query_pairs().any(|(name, value)| name == wanted && value.len() >= shortest)
    };
    url.query_pairs().any(|(name, value)| !value.is_empty() && secrets::says_password(&name))
        || (has("code", SHORTEST_IDENTIFIER) && has("state", 1))
}

fn is_search_url(url: &Url) -> bool {
    has_any(&squeeze(url.path()), &["search", "result", "suche", "recherche"])
}

/// Whether a POST looks like a question: a search, a page of a list, or a GraphQL query.
pub(super) fn says_search(url: &Url, fields: &[(String, Vec<u8>)]) -> bool {
    const PARTS: &[&str] =
        &["search", "query", "keyword", "filter", "sort", "page", "offset", "cursor", "viewstate"];
    const WORDS: &[&str] = &["q", "s", "kw", "term", "limit", "skip", "find", "list", "lookup", "browse"];
    // In a field's name these may be what is chosen.
    const LISTS: &[&str] = &[
        "get",
        "fetch",
        "load",
        "queries",
        "facets",
        "products",
        "listings",
        "catalog",
        "catalogue",
        "categories",
    ];
    let asks = |name: &str| has_any(&squeeze(name), PARTS) || has_word(name, WORDS);
    let names_list = |name: &str| asks(name) || has_word(&spaced(name), LISTS);
    is_search_url(url)
        || asks(url.path())
        || names_list(last_segment(url))
        || fields.iter().any(|(name, _)| asks(name))
        || persisted_operation(fields).is_some_and(names_list)
}

fn last_segment(url: &Url) -> &str {
    url.path().rsplit('/').find(|segment| !segment.is_empty()).unwrap_or_default()
}

/// `cartLinesAdd` as `cart Lines Add`.
fn spaced(name: &str) -> String {
    name.chars().flat_map(|each| each.is_ascii_uppercase().then_some(' ').into_iter().chain([each])).collect()
}

/// The name of a GraphQL operation whose text the server has, so that nothing else says what it does.
fn persisted_operation(fields: &[(String, Vec<u8>)]) -> Option<&str> {
    let field = |wanted: &str| fields.iter().find(|(name, _)| name == wanted);
    str::from_utf8(&field("operationName").filter(|_| field("query").is_none())?.1).ok()
}

/// Whether a POST names a change, as `/items/add`, `action=saveAddress`, a GraphQL mutation and `lang=fr` do.
pub(super) fn says_write(url: &Url, fields: &[(String, Vec<u8>)]) -> bool {
    const VERBS: &[&str] = &[
        "add", "set", "save", "update", "edit", "create", "delete", "remove", "clear", "put", "patch",
        "choose", "switch", "change", "toggle", "mutation",
    ];
    const ACTIONS: &[&str] = &["action", "op", "operation", "method", "cmd", "command", "do"];
    let names_change = |text: &str| {
        let first = words(text).next().unwrap_or_default();
        let end = first.char_indices().skip(1).find(|(_, each)| each.is_ascii_uppercase());
        has_word(first, VERBS) || has_word(&first[..end.map_or(0, |(at, _)| at)], VERBS)
    };
    let is_order = |name: &str, value: &str| match name {
        // Comments and fragments may come first.
        "query" => {
            value.contains('{') && value.split(['\n', '}']).any(|it| words(it).next() == Some("mutation"))
        }
        _ => ACTIONS.contains(&squeeze(name).as_str()) && names_change(value),
    };
    let mut own = fields.iter().filter(|(name, _)| !is_form_token(name, false)).peekable();
    names_change(last_segment(url))
        || persisted_operation(fields).is_some_and(|name| has_word(&spaced(name), VERBS))
        || url.query_pairs().any(|(name, value)| is_order(&name, &value))
        || fields.iter().any(|(name, value)| is_order(name, &String::from_utf8_lossy(value)))
        || (own.peek().is_some() && own.all(|(name, _)| is_preference(name)) && !says_search(url, fields))
}

/// Whether a form that redirects to `target` has only asked for a list.
pub(super) fn is_search(url: &Url, fields: &[(String, Vec<u8>)], target: &Url) -> bool {
    let was_posted = |name: &str, value: &str| {
        !value.is_empty() && fields.iter().any(|field| field.0 == name && field.1 == value.as_bytes())
    };
    is_search_url(url)
        || is_search_url(target)
        || target.query_pairs().any(|(name, value)| was_posted(&name, &value))
}

pub(super) fn is_logout_url(url: &Url) -> bool {
    has_any(&squeeze(path_and_query(url)), &["logout", "logoff", "signout", "abmeld"])
}

/// Whether a URL looks like one that changes a setting.
pub(super) fn is_switch_url(url: &Url) -> bool {
    let text = path_and_query(url);
    let begins_with_preference = |word: &str| {
        PREFERENCES.iter().any(|each| word.to_ascii_lowercase().trim_start_matches("set").starts_with(each))
    };
    words(text).any(begins_with_preference) || has_word(text, &["switch", "set", "settings", "change"])
}

/// Whether a POST to this address makes a session somebody's own, without any password.
pub(super) fn is_personal_url(url: &Url) -> bool {
    const WORDS: &[&str] = &[
        "cart",
        "addtocart",
        "basket",
        "checkout",
        "wishlist",
        "register",
        "signup",
        "verify",
        "otp",
        "totp",
        "2fa",
        "mfa",
    ];
    has_word(url.path(), WORDS)
}

/// Whether a URL spells out the value that it sets. A number has to come under the cookie's name,
/// or every page number would match a counter.
pub(super) fn holds(url: &Url, name: &str, value: &[u8]) -> bool {
    let value = String::from_utf8_lossy(value);
    let value = value.trim_matches('"');
    let is_word = value.contains(char::is_alphabetic);
    let is_value = |text: &str| text.eq_ignore_ascii_case(value);
    url.query_pairs().any(|(each, text)| is_value(&text) && (is_word || each.eq_ignore_ascii_case(name)))
        || (is_word
            && url.path().split('/').any(|part| is_value(&percent_decode_str(part).decode_utf8_lossy())))
        || (is_word && words(url.path()).any(is_value))
}

/// The values in a URL that could log someone in.
pub(super) fn tokens_in(url: &Url) -> Vec<String> {
    let is_random = |text: &str| {
        text.len() >= SHORTEST_IDENTIFIER
            && !text.contains('/')
            && !is_plain(text.as_bytes())
            && is_login_url(url)
    };
    let parameters =
        url.query_pairs().filter(|(name, value)| secrets::is_token(name, value) || is_random(value));
    let segments = url.path().split('/').filter(|segment| is_random(segment)).map(str::to_owned);
    parameters.map(|(_, value)| value.into_owned()).chain(segments).collect()
}

pub(super) fn has_password_field(page: &[u8]) -> bool {
    memchr::memmem::find_iter(page, b"password").any(|at| {
        let before = page[..at].strip_suffix(b"\"").or(page[..at].strip_suffix(b"'")).unwrap_or(&page[..at]);
        before.len() >= 5 && before[before.len() - 5..].eq_ignore_ascii_case(b"type=")
    })
}

/// Whether a page does nothing but send the client on.
pub(super) fn is_interstitial(page: &[u8]) -> bool {
    page.len() < 2048 && {
        let text = squeeze(&String::from_utf8_lossy(page));
        has_any(&text, &["httpequivrefresh", "locationreload"])
    }
}

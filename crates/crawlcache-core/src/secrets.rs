//! What counts as a secret, and keeping secrets out of what is stored or shown.

mod echoes;
mod embedded;
mod spelling;

pub use self::echoes::Echoes;
pub(crate) use self::embedded::mask_embedded;

/// Stands for a secret in a stored or printed URL.
pub const MASK: &str = "REDACTED";

/// The name in lower case and without punctuation, so that `api_key` and `Api-Key` are one.
pub(crate) fn squeeze(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|each| each.to_ascii_lowercase()).collect()
}

pub(crate) fn has_any(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.contains(word))
}

/// Whether a name has a word that can mean nothing but a password.
pub(crate) fn says_password(name: &str) -> bool {
    const WORDS: &[&str] = &[
        "password",
        "passwd",
        "passwort",
        "passphrase",
        "passcode",
        "pwd",
        "pswd",
        "kennwort",
        "contrasen",
        "contrasea",
        "motdepasse",
        "wachtwoord",
        "haslo",
        "heslo",
        "losenord",
        "salasana",
        "jelszo",
    ];
    has_any(&squeeze(name), WORDS)
}

/// Whether a parameter, field or header of this name holds a password.
pub(crate) fn is_password_name(name: &str) -> bool {
    let last_word = name.rsplit(|each: char| !each.is_ascii_alphanumeric()).find(|word| !word.is_empty());
    says_password(name)
        || name.eq_ignore_ascii_case("clave")
        || ["pass", "pw", "psw", "pin", "mdp", "senha", "parol", "mima"]
            .iter()
            .any(|word| last_word.is_some_and(|last| last.eq_ignore_ascii_case(word)))
}

/// Whether a parameter looks like a credential. Paging cursors are named like tokens, and are not.
pub(crate) fn is_token(name: &str, value: &str) -> bool {
    const SURE: [&str; 12] = [
        "token",
        "secret",
        "apikey",
        "accesskey",
        "authkey",
        "privatekey",
        "subscriptionkey",
        "signature",
        "credential",
        "sessionid",
        "sessid",
        "authorization",
    ];
    // These are also everyday words, so the value has to look like a key.
    const MAYBE: [&str; 9] = ["key", "code", "sig", "sid", "session", "ticket", "auth", "appid", "appkey"];
    if value.is_empty() {
        return false;
    }
    let word = squeeze(name);
    let is_cursor = has_any(&word, &["page", "paging", "pagination", "next", "cursor", "continuation"]);
    (has_any(&word, &SURE) && !is_cursor)
        || matches!(word.as_str(), "jwt" | "otp")
        || (MAYBE.contains(&word.as_str()) && value.len() >= 16)
        || (matches!(word.as_str(), "sig" | "appid" | "appkey")
            && value.len() >= 8
            && value.parse::<u64>().is_err())
        || is_password_name(name)
}

/// Whether a header of this (lower-case) name says who the caller is.
pub(crate) fn is_credential_header(name: &str) -> bool {
    has_any(name, &["auth", "key", "token", "secret", "session", "signature", "credential", "passw", "jwt"])
}

/// Masks the password in text that may hold a URL, even a malformed one.
pub fn mask_userinfo(text: &str) -> String {
    let start = text.find("://").map_or(0, |at| at + 3);
    let Some(end) = text[start..].rfind('@').map(|at| start + at) else { return text.to_owned() };
    match text[start..end].find(':') {
        Some(colon) => format!("{}{MASK}{}", &text[..=start + colon], &text[end..]),
        None => text.to_owned(),
    }
}

use wildmatch::WildMatch;

/// What users add to, or take from, the key. Names may hold `*` and compare without case.
#[derive(Debug, Clone, Default)]
pub struct KeyRules {
    /// Query parameters that do not change the page, such as `utm_*`.
    pub ignore_parameters: Vec<String>,
    /// Request headers that do not change the page.
    pub ignore_headers: Vec<String>,
    /// Cookies that do not change the page.
    pub ignore_cookies: Vec<String>,
    /// Query parameters to keep off the disk, besides those that look like tokens. One that starts with `/`, such as
    /// `/v6/`, is the start of a path whose next segment is secret.
    pub secret_parameters: Vec<String>,
    /// Names the user, for state that no request shows.
    pub identity: Option<String>,
    /// Keeps entries apart, and stands for whichever proxy a request leaves through.
    pub partition: Option<String>,
}

impl KeyRules {
    pub(crate) fn ignores_parameter(&self, name: &str) -> bool {
        matches_any(&self.ignore_parameters, name)
    }

    pub(crate) fn is_secret_parameter(&self, name: &str) -> bool {
        matches_any(&self.secret_parameters, name)
    }
}

pub(crate) fn matches_any(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| WildMatch::new_case_insensitive(pattern).matches(name))
}

use crawlcache_html::excerpt;

/// Why a page, selector, schema or example cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InputError {
    /// A page is over a limit, or a selector does not parse.
    #[error(transparent)]
    Html(#[from] crawlcache_html::Error),
    /// A schema does not parse.
    #[error("invalid schema: {0}")]
    Schema(String),
    /// A selector set does not parse, or does not fit its schema.
    #[error("invalid selector set: {0}")]
    Set(String),
    /// An example does not fit the schema or the page.
    #[error("{0}")]
    Example(String),
}

impl InputError {
    pub(crate) fn selector(text: &str, why: impl ToString) -> Self {
        Self::Html(crawlcache_html::Error::Selector { text: excerpt(text), why: why.to_string() })
    }
}

/// Why a synthesizer gave no example.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SynthesisError {
    /// It did not answer, through no fault of the page, which may be sent again.
    #[error("the LLM did not answer: {0}")]
    Unavailable(String),
    /// Its answer is of no use, and would be no better next time.
    #[error("the LLM's reply was rejected: {0}")]
    BadReply(String),
}

/// Why there are no records, or a set was not stored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExtractError {
    /// No set vouches for the page, and none could be learned.
    #[error("no selectors for this page: {0}")]
    NoSelectors(String),
    /// The synthesizer failed, or gave what is not on the page.
    #[error(transparent)]
    Synthesis(#[from] SynthesisError),
    /// A page is over a limit, or an example or a set is wrong.
    #[error(transparent)]
    Input(#[from] InputError),
    /// There is no set with this id.
    #[error("there is no selector set with the id {0:?}")]
    UnknownSet(String),
    /// The store failed while sets were listed or changed. Extracting never fails for that.
    #[error(transparent)]
    Cache(#[from] crawlcache::Error),
}

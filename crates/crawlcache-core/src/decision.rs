//! The words in which decisions are given.

crate::named_enum! {
    /// When the origin is asked.
    #[derive(Default)]
    pub enum Mode {
        /// Serve for the TTL, whatever the origin's caching headers say; then revalidate.
        #[default]
        Replay = "replay",
        /// Serve any stored copy, and never touch the network.
        Offline = "offline",
        /// Revalidate every entry once in this run.
        Refresh = "refresh",
        /// Follow RFC 9111, as a private cache.
        Rfc9111 = "rfc9111",
        /// Follow RFC 9111, as a shared cache.
        Rfc9111Shared = "rfc9111-shared",
    }
}

crate::named_enum! {
    /// Why a request was treated as it was.
    pub enum Reason {
        /// The stored copy is within its TTL.
        Fresh = "fresh",
        /// Offline, any stored copy will do.
        Offline = "offline",
        /// The origin confirmed the stored copy.
        NotModified = "not-modified",
        /// The origin failed, so the expired copy was served.
        OriginFailed = "origin-failed",
        /// Nothing is stored under this key.
        Absent = "absent",
        /// The stored copy is past its TTL.
        Expired = "expired",
        /// The mode or the request asks for a refresh.
        Refresh = "refresh",
        /// A retry never gets the stored copy.
        Retry = "retry",
        /// The stored copy is damaged, or the store cannot be read.
        Unreadable = "unreadable",
        /// The request asks to bypass the cache, or the cache is off.
        Bypass = "bypass",
        /// This method is not cached.
        Method = "method",
        /// The request is for a range, has a precondition or a streamed body, or is not HTTP.
        Uncacheable = "uncacheable",
        /// A rule says never to store this.
        Rule = "rule",
        /// The request is a login, or was sent to one before; the site has to see it.
        Login = "login",
        /// The stored copy came after other steps of a session.
        Steps = "steps",
        /// The request changes its session, and could not be sent later if it were replayed now.
        Step = "step",
        /// The session has asked for this before, and may get something else now.
        Repeat = "repeat",
        /// The client keeps asking for this, so it waits for a change.
        Poll = "poll",
        /// The stored copy holds a token that the site has refused.
        RefusedToken = "refused-token",
        /// The site failed while the cache caught up on the session's earlier requests.
        CatchUp = "catch-up",
        /// Code that runs after the cache has not shown that it leaves requests to this site unchanged.
        Sender = "sender",
        /// The request's `max-stale` accepts the expired copy.
        StaleAccepted = "stale-accepted",
        /// The origin lets the expired copy be served while it is revalidated.
        StaleWhileRevalidate = "stale-while-revalidate",
    }
}

/// How much of the caching is ours to do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    /// All of it.
    #[default]
    Cache,
    /// A framework's own cache revalidates, merges requests and handles failures. We keep its
    /// replies, of any scheme and status, but for bans and server errors.
    Storage,
    /// Likewise, under a policy that knows which errors to keep.
    StorageOfErrorsToo,
}

crate::named_enum! {
    /// Why a reply was not stored.
    pub enum Refusal {
        /// Its status is an error that may pass, or is not a whole answer.
        Status = "status",
        /// Its body is shorter than its `Content-Length`.
        CutShort = "cut-short",
        /// Its body is not in the encoding that it names.
        Undecodable = "undecodable",
        /// Its body is over the limit.
        TooLarge = "too-large",
        /// It is an HTML page with nothing in it.
        EmptyPage = "empty-page",
        /// It is a bot challenge or block page.
        Challenge = "challenge",
        /// A rule says never to store it.
        Rule = "rule",
        /// The request was not one that is cached.
        Request = "request",
        /// The request, or who was asking, changed after it was looked up.
        Identity = "identity",
        /// A rendered page did not finish, or one of its scripts or data requests failed.
        Incomplete = "incomplete",
        /// The standard forbids storing it, and the mode is strict.
        Standard = "standard",
        /// Its status is 200, but its body is an error.
        ErrorPage = "error-page",
        /// The site has sent the same short message for many URLs.
        Repeated = "repeated",
        /// It is far smaller than the stored copy, and no later fetch has confirmed it yet.
        Shrunk = "shrunk",
        /// The user's `store_if` turned it down.
        StoreIf = "store-if",
        /// It redirects to another spelling of its own URL, whose page belongs under the same key.
        OwnKey = "own-key",
    }
}

crate::named_enum! {
    /// What to do with a request.
    pub enum Action {
        /// Answer with the stored copy.
        Serve = "serve",
        /// Ask the origin whether the stored copy is still right.
        Revalidate = "revalidate",
        /// Ask the origin, and offer the reply to the cache.
        Fetch = "fetch",
        /// Ask the origin, and leave the cache out of it.
        Pass = "pass",
        /// Offline with nothing to serve.
        Fail = "fail",
    }
}

/// An action and its reason.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Decision {
    /// What to do.
    pub action: Action,
    /// Why.
    pub reason: Reason,
}

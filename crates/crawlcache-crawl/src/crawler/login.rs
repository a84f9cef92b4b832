//! What shows that a crawl with a user's cookies is no longer logged in.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};

use crawlcache::{Head, Key};
use crawlcache_client::Fetched;
use crawlcache_core::cookies;
use crawlcache_core::session::is_opaque;
use tokio::sync::Mutex;
use url::{Position, Url};

use super::Task;
use super::outline::Outline;
use crate::history::Seen;

/// How many paths have to lead to one password form before it is taken to stand in for them.
const FEWEST_BARRED: usize = 3;

/// Whether a link is named like one that logs out. One that is not is found out by what it does.
pub(super) fn looks_like_logout(url: &Url) -> bool {
    const NAMES: &str = "logout logoff signout signoff customerlogout abmelden ausloggen deconnexion cerrarsesion \
        desconectar wyloguj uitloggen loggaut";
    let parts = url[Position::BeforePath..Position::AfterQuery].split(['/', '?', '&', '=', '.', ';']);
    let mut words = parts.map(|part| part.to_ascii_lowercase().replace(['-', '_'], ""));
    words.any(|word| NAMES.split_whitespace().any(|name| name == word))
}

/// Whether a reply is of a kind that a visitor without a login gets.
pub(super) fn turns_away(Fetched { head, notes, .. }: &Fetched) -> bool {
    head.is_temporary_redirect()
        || head.refuses_caller()
        || Outline::noted(notes).is_some_and(|outline| outline.asks_for_password)
}

/// Whether a reply deletes or replaces a session cookie of its request.
pub(super) fn ends_session(request: &crawlcache::Request, reply: &Head) -> bool {
    let sessions =
        || cookies::sent(&request.headers).filter(|(name, it)| is_opaque(&String::from_utf8_lossy(name), it));
    // A value as long as the old one is that session's next.
    cookies::set(&reply.headers)
        .any(|(name, new)| sessions().any(|it| it.0 == name && new.len() * 2 <= it.1.len()))
}

#[derive(Default)]
pub(super) struct Login {
    /// Held while a doubt is settled, so that no reply is accepted meanwhile.
    pub(super) inquiry: Mutex<()>,
    pub(super) has_ended: Cell<bool>,
    /// The first and the latest page that was let in, with its wording.
    witnesses: RefCell<Vec<(Url, u64)>>,
    forms: RefCell<Forms>,
}

#[derive(Default)]
struct Forms {
    paths: HashSet<String>,
    /// By a form's text: the paths that have shown it, and where each is stored.
    shown_at: HashMap<i64, HashMap<String, Key>>,
    /// By a path: those that redirect to it.
    sources: HashMap<String, HashSet<String>>,
}

impl Login {
    pub(super) fn witnesses(&self) -> Vec<(Url, u64)> {
        self.witnesses.borrow().clone()
    }

    /// Notes a page. If it shows that a password form stands in for pages, returns where that is stored.
    pub(super) fn judge(
        &self,
        task: &Task,
        head: &Head,
        seen: Seen,
        outline: Option<Outline>,
    ) -> Option<Vec<Key>> {
        let (forms, path) = (&mut *self.forms.borrow_mut(), task.url.path());
        if let Some(target) = head.redirect_target(&task.url).filter(|_| head.is_temporary_redirect()) {
            let sources = forms.sources.entry(target.path().into()).or_default();
            sources.insert(path.into());
            return (sources.len() >= FEWEST_BARRED && forms.paths.contains(target.path())).then(Vec::new);
        }
        let outline = outline.filter(|_| head.status == 200)?;
        if !outline.asks_for_password {
            let mut witnesses = self.witnesses.borrow_mut();
            witnesses.truncate(1);
            witnesses.push((task.url.clone(), outline.wording));
            return None;
        }
        forms.paths.insert(path.into());
        let shown_at = forms.shown_at.entry(seen.content.text).or_default();
        shown_at.insert(path.into(), seen.key);
        let is_target = forms.sources.get(path).is_some_and(|it| it.len() >= FEWEST_BARRED || task.is_start);
        (is_target || shown_at.len() >= FEWEST_BARRED).then(|| shown_at.values().copied().collect())
    }
}

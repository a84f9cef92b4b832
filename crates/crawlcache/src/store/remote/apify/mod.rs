//! Apify's key-value store: its API on the platform, and a folder anywhere else, as its SDK has it.

mod api;
mod folder;

use std::path::Path;

use crawlcache_core::Mode;

use super::backend::Backend;
use super::web::Web;
use crate::Settings;
use crate::location::Remote;

const CONTENT_TYPE: &str = "application/octet-stream";

pub(super) fn open(remote: &Remote, settings: &Settings) -> Result<Box<dyn Backend>, String> {
    if remote.is_on_network() {
        return Ok(Box::new(Web::<api::Api>::new(api::Config::new(remote)?)));
    }
    let root = remote.variable("APIFY_LOCAL_STORAGE_DIR").or(remote.variable("CRAWLEE_STORAGE_DIR"));
    let path = Path::new(root.unwrap_or("storage")).join("key_value_stores").join(remote.name());
    let may_create = settings.create && settings.policy.mode != Mode::Offline;
    match folder::Folder::open(&path, remote.name(), may_create) {
        Ok(folder) => Ok(Box::new(folder)),
        Err(error) => Err(format!("{}: {error}", path.display())),
    }
}

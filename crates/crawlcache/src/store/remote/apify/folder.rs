//! A key-value store in Apify's local storage: a file for each record, and one that describes it.

use std::fs;
use std::io::{self, ErrorKind, Write as _};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use serde_json::json;

use super::CONTENT_TYPE;
use crate::store::remote::backend::{Backend, Failure, Listing, Write};
use crate::store::remote::web::NAMESPACE;

const METADATA: &str = "__metadata__.json";
/// Each page of a listing reads the whole folder, so there are few of them.
const MOST_PAGES: usize = 8;
const SHORTEST_PAGE: usize = 1000;

pub(super) struct Folder(PathBuf);

impl Folder {
    pub(super) fn open(path: &Path, name: &str, may_create: bool) -> io::Result<Self> {
        let folder = Self(std::path::absolute(path)?);
        if !may_create && !path.is_dir() {
            return Err(io::Error::other("there is no cache there"));
        }
        if may_create && !path.join(METADATA).exists() {
            fs::create_dir_all(path)?;
            let now = format!("{:.6}", jiff::Timestamp::now());
            let id: String = std::iter::repeat_with(fastrand::alphanumeric).take(17).collect();
            let metadata =
                json!({ "id": id, "name": name, "accessed_at": now, "created_at": now, "modified_at": now });
            // Hits need none, and Apify's SDK writes one if it is missing.
            let _ = folder.replace(METADATA, metadata.to_string().as_bytes());
        }
        Ok(folder)
    }

    fn replace(&self, file: &str, content: &[u8]) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.0).or_else(|_| {
            fs::create_dir_all(&self.0)?;
            tempfile::NamedTempFile::new_in(&self.0)
        })?;
        draft.write_all(content)?;
        Ok(draft.persist(self.0.join(file)).map(drop)?)
    }

    fn apply(&self, write: &Write) -> io::Result<()> {
        let key = format!("{NAMESPACE}{}", write.name);
        let sidecar = format!("{key}.{METADATA}");
        let Some(value) = &write.value else {
            let remove = |file| if_present(fs::remove_file(self.0.join(file))).map(drop);
            return [sidecar, key].into_iter().try_for_each(remove);
        };
        self.replace(&key, value)?;
        let metadata = json!({ "key": key, "content_type": CONTENT_TYPE, "size": value.len() });
        self.replace(&sidecar, metadata.to_string().as_bytes())
    }

    fn names(&self, prefix: &str, after: &str) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for file in if_present(fs::read_dir(&self.0))?.into_iter().flatten() {
            let file = file?.file_name();
            let name = file.to_str().and_then(|file| file.strip_prefix(NAMESPACE));
            let is_wanted =
                |name: &&str| name.starts_with(prefix) && !name.ends_with(METADATA) && *name > after;
            names.extend(name.filter(is_wanted).map(str::to_owned));
        }
        names.sort_unstable();
        Ok(names)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.join(format!("{NAMESPACE}{name}"))
    }
}

fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    outcome.map(Some).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

fn refused(error: io::Error) -> Failure {
    Failure::Refused(error.to_string())
}

impl Backend for Folder {
    fn probe(&self) -> Result<(), Failure> {
        Ok(())
    }

    fn get(&self, names: Vec<String>) -> Result<Vec<Option<Bytes>>, Failure> {
        names
            .iter()
            .map(|name| if_present(fs::read(self.path(name)).map(Bytes::from)).map_err(refused))
            .collect()
    }

    fn write(&self, writes: Vec<Write>) -> Result<(), Failure> {
        let errors: Vec<_> = writes.iter().filter_map(|write| self.apply(write).err()).collect();
        errors.into_iter().next().map_or(Ok(()), |error| Err(refused(error)))
    }

    fn list(&self, prefix: &str, after: Option<&str>, limit: Option<usize>) -> Result<Listing, Failure> {
        // Where a page ends also tells the next how long to be.
        let (length, after) = after.and_then(|after| after.split_once(' ')).unwrap_or_default();
        let mut names = self.names(prefix, after).map_err(refused)?;
        let length = limit.or(length.parse().ok()).unwrap_or(SHORTEST_PAGE.max(names.len() / MOST_PAGES));
        let next = (names.len() > length).then(|| format!("{length} {}", names[length - 1]));
        names.truncate(length);
        let sized = |name: String| self.path(&name).metadata().ok().map(|file| (name, file.len()));
        Ok(Listing { names: names.into_iter().filter_map(sized).collect(), next })
    }
}

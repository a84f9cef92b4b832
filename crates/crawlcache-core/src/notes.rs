use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// The note in which a crawler keeps the links of a page.
pub const LINKS_NOTE: &str = "links-2";

/// Named values that an adapter keeps with an entry, such as the links found in its body.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notes(Vec<(String, Bytes)>);

impl Notes {
    /// The note of this name.
    pub fn get(&self, name: &str) -> Option<&Bytes> {
        self.0.iter().find(|(each, _)| each == name).map(|(_, value)| value)
    }

    /// Every note, as name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Bytes)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// Adds or replaces a note.
    pub fn set(&mut self, name: &str, value: impl Into<Bytes>) {
        self.0.retain(|(each, _)| each != name);
        self.0.push((name.to_owned(), value.into()));
    }
}

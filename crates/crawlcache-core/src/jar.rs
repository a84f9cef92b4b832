use std::hash::{BuildHasher, RandomState};

/// Who makes a request, as far as its adapter can tell.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Jar {
    /// One of any number of clients, which only their cookies tell apart.
    #[default]
    Common,
    /// A client that keeps no cookies, so those that it sends count by value.
    None,
    /// One client.
    Own(u64),
}

impl Jar {
    /// A jar unlike any other.
    pub fn own() -> Self {
        // A forked child repeats its parent's random numbers, but not its process id.
        Self::Own(RandomState::new().hash_one(std::process::id()))
    }

    pub(crate) fn number(self) -> u64 {
        if let Self::Own(number) = self { number } else { 0 }
    }
}

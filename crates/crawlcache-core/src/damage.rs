/// Why stored bytes cannot be used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    /// They changed after they were written.
    #[error("its checksum does not match")]
    Checksum,
    /// They are not what any release writes.
    #[error("it is malformed")]
    Malformed,
    /// A part that they refer to is gone.
    #[error("a part of it is missing")]
    Incomplete,
    /// Another release wrote them.
    #[error("it has the unknown format version {0}")]
    Version(u8),
}

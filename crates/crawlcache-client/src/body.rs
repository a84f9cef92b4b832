//! Reading a body that the caller needs whole.

/// Reads until the body ends or proves longer than `limit`, and calls `progressed` after each piece.
/// Returns what was read, and whether that is all of it.
pub async fn read_up_to(
    response: &mut reqwest::Response,
    limit: u64,
    progressed: impl Fn(),
) -> reqwest::Result<(Vec<u8>, bool)> {
    let promised = response.content_length().unwrap_or_default();
    let mut body = Vec::with_capacity(promised.min(1 << 20) as usize);
    while promised.max(body.len() as u64) <= limit {
        let Some(piece) = response.chunk().await? else { return Ok((body, true)) };
        body.extend_from_slice(&piece);
        progressed();
    }
    Ok((body, false))
}

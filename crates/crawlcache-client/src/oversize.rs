use std::io::{self, BufReader, Read};

use bytes::{Buf, Bytes};
use crawlcache::Head;
use crawlcache_core::coding;
use tokio::runtime::Runtime;

/// A reply whose body is over the cache's limit. It can still be read, as a stream.
#[derive(Debug)]
pub struct Oversize {
    /// Status and headers.
    pub head: Head,
    pub(crate) received: Bytes,
    pub(crate) rest: reqwest::Response,
}

impl Oversize {
    /// The decoded body. Reading blocks on `runtime`, so do it outside any async task.
    pub fn into_reader(self, runtime: &Runtime) -> io::Result<impl Read> {
        coding::reader(
            &self.head.headers,
            BufReader::new(Wire { chunk: self.received, rest: self.rest, runtime }),
        )
    }
}

struct Wire<'a> {
    chunk: Bytes,
    rest: reqwest::Response,
    runtime: &'a Runtime,
}

impl Read for Wire<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            match self
                .runtime
                .block_on(self.rest.chunk())
                .map_err(|error| io::Error::other(error.without_url()))?
            {
                Some(chunk) => self.chunk = chunk,
                None => return Ok(0),
            }
        }
        (&mut self.chunk).reader().read(buffer)
    }
}

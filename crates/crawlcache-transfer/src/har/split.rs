//! Cuts a HAR into its entries without parsing it, so that only one is in memory, one that is wrong
//! costs no other, and a file that is cut short gives those that are whole.

use std::io::{self, BufRead};

use memchr::memchr2;

use crate::report::{Fault, damaged, too_large};

/// The nesting inside `{"log": {`.
const IN_LOG: usize = 2;
const LONGEST_NAME: usize = 16;

pub(super) enum Piece {
    Creator(Vec<u8>),
    Entry(Vec<u8>),
}

pub(super) struct Splitter<R> {
    input: R,
    limit: usize,
    place: Place,
    is_done: bool,
}

#[derive(Default)]
struct Place {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    /// The last string directly inside the log, which names what is nested after it.
    name: Vec<u8>,
    has_entries: bool,
}

impl Place {
    /// The nesting at which a piece begins, if there are any here.
    fn piece_depth(&self) -> Option<usize> {
        match &self.name[..] {
            b"creator" => Some(IN_LOG),
            b"entries" => Some(IN_LOG + 1),
            _ => None,
        }
    }

    fn is_in_piece(&self) -> bool {
        self.piece_depth().is_some_and(|depth| self.depth > depth)
    }

    /// Passes over the next token, or part of a string. Returns its length.
    fn advance(&mut self, text: &[u8]) -> usize {
        if std::mem::take(&mut self.is_escaped) {
            return 1;
        }
        match text[0] {
            b'"' => {
                self.is_in_string = !self.is_in_string;
                if self.is_in_string && self.depth == IN_LOG {
                    self.name.clear();
                }
            }
            b'\\' if self.is_in_string => self.is_escaped = true,
            _ if self.is_in_string => {
                let length = memchr2(b'"', b'\\', text).unwrap_or(text.len());
                if self.depth == IN_LOG && self.name.len() < LONGEST_NAME {
                    self.name.extend(text.iter().take(length.min(LONGEST_NAME)));
                }
                return length;
            }
            b'{' | b'[' => {
                self.has_entries |= self.depth == IN_LOG && self.name == b"entries";
                self.depth += 1;
            }
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        1
    }
}

impl<R: BufRead> Splitter<R> {
    pub(super) fn new(input: R, limit: u64) -> Self {
        Self { input, limit: limit.try_into().unwrap_or(usize::MAX), place: Place::default(), is_done: false }
    }

    /// The next piece, or the first `limit` bytes and a few more of it.
    fn read_piece(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut piece = Vec::new();
        loop {
            let buffer = self.input.fill_buf()?;
            if buffer.is_empty() {
                return Ok(None);
            }
            let (mut passed, mut is_whole) = (0, false);
            let mut start = self.place.is_in_piece().then_some(0);
            while passed < buffer.len() && !is_whole {
                let length = self.place.advance(&buffer[passed..]);
                let is_in_piece = self.place.is_in_piece();
                is_whole = start.is_some() && !is_in_piece;
                start = start.or(is_in_piece.then_some(passed));
                passed += length;
            }
            if let Some(start) = start.filter(|_| piece.len() <= self.limit) {
                piece.extend_from_slice(&buffer[start..passed]);
            }
            self.input.consume(passed);
            if is_whole {
                return Ok(Some(piece));
            }
        }
    }
}

impl<R: BufRead> Iterator for Splitter<R> {
    type Item = Result<Piece, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        let read = (!self.is_done).then(|| self.read_piece())?;
        self.is_done = !matches!(read, Ok(Some(_)));
        Some(match read {
            Ok(Some(text)) if text.len() > self.limit => Err(too_large()),
            Ok(Some(text)) if self.place.name == b"creator" => Ok(Piece::Creator(text)),
            Ok(Some(text)) => Ok(Piece::Entry(text)),
            Ok(None) if self.place.depth > 0 || self.place.is_in_string => {
                Err(damaged("the file is cut short or malformed from here on"))
            }
            Ok(None) if !self.place.has_entries => Err(damaged("the file has no log.entries")),
            Ok(None) => return None,
            Err(error) => Err(error.into()),
        })
    }
}

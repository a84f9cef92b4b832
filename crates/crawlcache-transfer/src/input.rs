//! Reading files that may be gzipped, damaged or far larger than they should be.

use std::fs;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flate2::bufread::{GzDecoder, MultiGzDecoder};
use memchr::memchr;

use crate::report::{Fault, too_large};

pub(crate) const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";
const BUFFER: usize = 128 << 10;

/// All that `reader` has, unless that is more than `limit`.
pub(crate) fn read_all(reader: impl Read, limit: u64) -> Result<Vec<u8>, Fault> {
    let mut content = Vec::new();
    reader.take(limit.saturating_add(1)).read_to_end(&mut content)?;
    if content.len() as u64 > limit { Err(too_large()) } else { Ok(content) }
}

/// Opens a regular file: a pipe in its place would block for ever.
pub(crate) fn open(path: &Path) -> io::Result<BufReader<File>> {
    match path.metadata()?.is_file() {
        true => Ok(BufReader::new(File::open(path)?)),
        false => Err(io::Error::other("it is not a regular file")),
    }
}

/// The content of a file, unzipped if it is gzipped.
pub(crate) fn unzipped(path: &Path) -> io::Result<Box<dyn Read>> {
    let mut file = open(path)?;
    Ok(if file.fill_buf()?.starts_with(GZIP_MAGIC) {
        Box::new(MultiGzDecoder::new(file))
    } else {
        Box::new(file)
    })
}

/// The same as UTF-8, by its byte order mark.
pub(crate) fn text(path: &Path) -> io::Result<impl BufRead> {
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    Ok(BufReader::with_capacity(BUFFER, decoder.utf8_passthru(true).strip_bom(true).build(unzipped(path)?)))
}

/// A file that is plain or a series of gzip members. After an error it goes on at the next member.
pub(crate) struct Members {
    /// The file is inside, even if it is plain.
    decoder: GzDecoder<Box<dyn Seekable>>,
    is_gzip: bool,
    /// Where the member that is being read began.
    member: Option<u64>,
    buffer: Box<[u8]>,
    unread: std::ops::Range<usize>,
    /// How many more bytes may be read a second time, so that damage cannot make reading quadratic.
    patience: u64,
}

trait Seekable: BufRead + Seek {}

impl<T: BufRead + Seek> Seekable for T {}

impl Members {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let mut file = BufReader::with_capacity(BUFFER, open(path)?.into_inner());
        let (length, start) = (file.get_ref().metadata()?.len(), file.fill_buf()?);
        let is_gzip = start.starts_with(GZIP_MAGIC) || (is_named_gzip(path) && !start.starts_with(b"WARC/"));
        let mut decoder = GzDecoder::new(nothing());
        decoder.reset(Box::new(file));
        let patience = length.saturating_mul(8).saturating_add(64 << 20);
        Ok(Self { decoder, is_gzip, member: None, buffer: vec![0; BUFFER].into(), unread: 0..0, patience })
    }

    /// Where the next byte of a plain file is.
    pub(crate) fn position(&mut self) -> Option<u64> {
        let read = self.decoder.get_mut().stream_position().ok().filter(|_| !self.is_gzip)?;
        Some(read - self.unread.len() as u64)
    }

    /// Goes back to a place in the file, unless that has been done too much.
    pub(crate) fn rewind(&mut self, to: u64) -> io::Result<()> {
        let file = self.decoder.get_mut();
        let distance = file.stream_position()?.saturating_sub(to);
        if let Some(patience) = self.patience.checked_sub(distance.max(BUFFER as u64 / 8)) {
            (self.patience, self.unread) = (patience, 0..0);
            file.seek(SeekFrom::Start(to))?;
        }
        Ok(())
    }

    /// If a member ends here, checks its checksum now.
    pub(crate) fn check_end(&mut self) -> io::Result<()> {
        if self.unread.is_empty() && self.member.is_some() { self.read_member() } else { Ok(()) }
    }

    fn read_member(&mut self) -> io::Result<()> {
        let read = self.decoder.read(&mut self.buffer);
        self.unread = 0..*read.as_ref().unwrap_or(&0);
        if self.unread.is_empty()
            && let (Some(start), Err(_)) = (self.member.take(), &read)
        {
            // The decoder may have run into the members that follow.
            self.rewind(start + 1)?;
            let file = self.decoder.get_mut();
            if skip_past(file, GZIP_MAGIC)?.is_found {
                file.seek_relative(-(GZIP_MAGIC.len() as i64))?;
            }
        }
        read.map(drop)
    }
}

fn nothing() -> Box<dyn Seekable> {
    Box::new(io::empty())
}

pub(crate) fn is_named_gzip(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

pub(crate) struct Passed {
    pub(crate) is_found: bool,
    /// There was more than white space on the way.
    pub(crate) has_junk: bool,
}

/// Reads up to the end of the next `delimiter`, in which the first byte must not recur.
pub(crate) fn skip_past(input: &mut (impl BufRead + ?Sized), delimiter: &[u8]) -> io::Result<Passed> {
    let (mut matched, mut has_junk) = (0, false);
    while matched < delimiter.len() {
        let buffer = input.fill_buf()?;
        let Some(&next) = buffer.first() else {
            return Ok(Passed { is_found: false, has_junk: has_junk || matched > 0 });
        };
        if next == delimiter[matched] {
            matched += 1;
            input.consume(1);
        } else if matched > 0 {
            (matched, has_junk) = (0, true);
        } else {
            let passed = memchr(delimiter[0], buffer).unwrap_or(buffer.len());
            has_junk |= !buffer[..passed].trim_ascii().is_empty();
            input.consume(passed);
        }
    }
    Ok(Passed { is_found: true, has_junk })
}

impl BufRead for Members {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.unread.is_empty() && !self.is_gzip {
            self.unread = 0..self.decoder.get_mut().read(&mut self.buffer)?;
        }
        while self.unread.is_empty() && self.is_gzip {
            if self.member.is_none() {
                if self.decoder.get_mut().fill_buf()?.is_empty() {
                    break;
                }
                let mut file = self.decoder.reset(nothing());
                self.member = Some(file.stream_position()?);
                self.decoder.reset(file);
            }
            self.read_member()?;
        }
        Ok(&self.buffer[self.unread.clone()])
    }

    fn consume(&mut self, amount: usize) {
        self.unread.start += amount;
    }
}

impl Read for Members {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let read = self.fill_buf()?.read(into)?;
        self.consume(read);
        Ok(read)
    }
}

/// What is in a folder; nothing if it cannot be read.
pub(crate) fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|child| child.path())
}

pub(crate) fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub(crate) fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Files with the times that they were written, in that order.
pub(crate) fn oldest_first(files: impl Iterator<Item = PathBuf>) -> Vec<(SystemTime, PathBuf)> {
    let modified =
        |file: &Path| file.metadata().and_then(|found| found.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
    let mut files: Vec<_> = files.map(|file| (modified(&file), file)).collect();
    files.sort_unstable();
    files
}

//! Printing text that came from sites, so that it stays text.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Write};

fn steers_terminal(character: char) -> bool {
    // The second and third ranges reorder what is displayed.
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape<'a>(text: &'a str, kept: &[char]) -> Cow<'a, str> {
    let is_unsafe = |character: char| steers_terminal(character) && !kept.contains(&character);
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars()
        .map(|each| if is_unsafe(each) { each.escape_default().to_string() } else { each.to_string() })
        .collect()
}

/// Text for one line, with control characters escaped.
pub(crate) fn line(text: &str) -> Cow<'_, str> {
    escape(text, &[])
}

/// Text of many lines, with other control characters escaped.
pub(crate) fn block(text: &str) -> String {
    escape(&text.replace("\r\n", "\n"), &['\n', '\t']).into_owned()
}

/// Tells the user something on standard error.
pub(crate) fn say(message: &str) {
    let _ = writeln!(io::stderr(), "{}", line(message));
}

/// `1 page`, `2 pages`.
pub(crate) fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// JSON, with the control characters escaped that JSON itself lets through.
pub(crate) fn json(text: &str) -> Cow<'_, str> {
    let is_unsafe = |character: char| character != '\n' && steers_terminal(character);
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars()
        .map(|each| if is_unsafe(each) { format!("\\u{:04x}", each as u32) } else { each.into() })
        .collect()
}

pub(crate) fn print_json(out: &mut dyn Write, value: &serde_json::Value) -> io::Result<()> {
    writeln!(out, "{}", Inert(value))
}

/// Escapes JSON piece by piece, so that a large body is not copied.
struct Inert<T>(T);

impl fmt::Display for Inert<&serde_json::Value> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::write(&mut Inert(formatter), format_args!("{:#}", self.0))
    }
}

impl fmt::Write for Inert<&mut fmt::Formatter<'_>> {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        self.0.write_str(&json(piece))
    }
}

/// Makes a file for its owner alone, since what a command writes may come from behind a login.
pub(crate) fn private_file() -> std::fs::OpenOptions {
    let mut options = std::fs::File::options();
    options.create(true).write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

pub(crate) fn write_private(path: &std::path::Path, content: &[u8]) -> std::io::Result<()> {
    private_file().truncate(true).open(path)?.write_all(content)
}

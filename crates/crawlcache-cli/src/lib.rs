//! The `crawlcache` command: arguments and printing. [`run`] serves the binary and the wheel.

mod args;
mod commands;
mod terminal;
mod ui;

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};

use clap::{CommandFactory, Parser};

use crate::args::{Cli, Command};

/// Exit codes. Those that SiteOne Crawler has mean the same.
mod exit {
    pub(crate) const FINE: u8 = 0;
    pub(crate) const FAILED: u8 = 1;
    pub(crate) const CHANGED: u8 = 2;
    pub(crate) const NO_PAGE: u8 = 3;
    pub(crate) const PARTIAL: u8 = 4;
    pub(crate) const BAD_SETTING: u8 = 101;
    pub(crate) const INTERRUPTED: u8 = 130;
}

/// Runs the command with these arguments, the program's name left out. Returns the exit code.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    crawlcache::commit_on_sigterm();
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout());
    let outcome = dispatch(arguments, &mut out).and_then(|code| Ok(out.flush().map(|()| code)?));
    outcome.unwrap_or_else(|error| {
        if let Some(usage) = error.downcast_ref::<clap::Error>() {
            let _ = usage.print();
            return if usage.use_stderr() { exit::BAD_SETTING } else { exit::FINE };
        }
        // Whoever reads our output has had enough, as `head` does.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return exit::FINE;
        }
        let _ = out.flush();
        let is_damage = matches!(error.downcast_ref(), Some(crawlcache::Error::DamagedStore(_)));
        let advice = if is_damage { "; `crawlcache gc` repairs it" } else { "" };
        terminal::say(&format!("error: {error:#}{advice}"));
        let cannot_open = matches!(
            error.downcast_ref(),
            Some(crawlcache::Error::Open { .. } | crawlcache::Error::Invalid(_))
        );
        if cannot_open || error.is::<crawlcache::Invalid>() { exit::BAD_SETTING } else { exit::FAILED }
    })
}

fn dispatch(arguments: impl IntoIterator<Item = OsString>, out: &mut dyn Write) -> anyhow::Result<u8> {
    let Cli { command, common } = Cli::try_parse_from(args::siteone::translate(arguments)?)?;
    match command {
        Command::Crawl(args) => commands::crawl::run(&common, &args, out),
        Command::Get(args) => commands::get::run(&common, &args, out),
        Command::Extract(args) => commands::extract::run(&common, &args, out),
        Command::Selectors { command } => commands::selectors::run(&common, command, out),
        Command::Proxy(args) => commands::proxy::run(&common, &args, out),
        Command::Render(args) => commands::render::run(&common, &args, out),
        Command::Ls(args) => commands::list::ls(&common, &args, out),
        Command::Show(args) => commands::list::show(&common, &args, out),
        Command::Explain(args) => commands::explain::run(&common, &args, out),
        Command::Changes(args) => commands::changes::changes(&common, &args, out),
        Command::Diff(args) => commands::changes::diff(&common, &args, out),
        Command::Stats => commands::stats::run(&common, out),
        Command::Ui(args) => commands::ui::run(&common, &args, out),
        Command::Rm(args) => commands::upkeep::rm(&common, &args, out),
        Command::Gc(args) => commands::upkeep::gc(&common, &args, out),
        Command::Verify => commands::upkeep::verify(&common, out),
        Command::Import(args) => commands::transfer::import(&common, &args, out),
        Command::Export(args) => commands::transfer::export(&common, &args, out),
        Command::Copy(args) => commands::transfer::copy(&common, &args, out),
        Command::Demo => commands::demo::run(&common, out),
        Command::Completions { shell } => {
            // It would panic on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "crawlcache", &mut script);
            Ok(out.write_all(&script).map(|()| exit::FINE)?)
        }
    }
}

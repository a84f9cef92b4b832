//! Turns a command line in SiteOne Crawler's spelling into one that clap reads.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::Path;

use clap::CommandFactory;
use crawlcache::Invalid;

use super::Cli;
use super::text_file::{read_lines, unquote};
use crate::terminal;

/// Each short flag, then its long name.
const SHORT_FLAGS: &str = "u url  sp single-page  md max-depth  d device  ua user-agent  t timeout  p proxy  \
    ha http-auth  aic accept-invalid-certs  v version  o output  hpb hide-progress-bar  das disable-all-assets  \
    dj disable-javascript  ds disable-styles  dfo disable-fonts  di disable-images  df disable-files  w workers  \
    rps max-reqs-per-sec  res resolve  adf allowed-domain-for-external-files  adc allowed-domain-for-crawling  \
    rqp remove-query-params  kqp keep-query-param  irt ignore-robots-txt  mql max-queue-length  \
    mvu max-visited-urls  mul max-url-length  mnrpb max-non200-responses-per-basename  hcd http-cache-dir  \
    hcc http-cache-compression  hct http-cache-ttl  ec extra-columns  ucs url-column-size  tz timezone  \
    rl rows-limit  sic show-inline-criticals  siw show-inline-warnings  dntu do-not-truncate-url  \
    ssah show-scheme-and-host  hc hide-columns  nc no-color  fc force-color  raal remove-all-anchor-listeners  \
    ml memory-limit  sfp single-foreign-page  arqp add-random-query-params  tu transform-url  \
    fru force-relative-urls  ihc ignore-html-comments  msu max-skipped-urls  rs result-storage  \
    rsd result-storage-dir  rsc result-storage-compression  ws websocket-server  cw console-width  \
    med markdown-export-dir  mdi markdown-disable-images  mdf markdown-disable-files  \
    mes markdown-exclude-selector  oed offline-export-dir  up upload  upt upload-to  upr upload-retention  \
    uppass upload-password  upti upload-timeout  sm serve-markdown  so serve-offline  sport serve-port  \
    sba serve-bind-address  htm html-to-markdown  htmo html-to-markdown-output";

// In these lists a closing `*` stands for any text.

/// Flags for audits, reports and exports. The crawl is the same without them.
const NOT_DONE: &str = "ai-* analyzer-filter-regex* output-html-report html-report-options add-host-to-output-file \
    add-timestamp-to-output-file mail-* markdown-* offline-export-* replace-content replace-query-string \
    ignore-store-file-error disable-astro-inline-modules remove-all-anchor-listeners sitemap-* upload* \
    fastest-urls-* slowest-urls-* max-heading-level extra-columns show-inline-* hide-columns rows-limit \
    url-column-size timezone websocket-server debug* console-m* console-total-max-kb";

/// Flags about SiteOne's own workings, which ask for nothing that we do not do anyway.
const NEEDLESS: &str = "no-color force-color console-width do-not-truncate-url show-scheme-and-host memory-limit \
    result-storage* max-skipped-urls ignore-html-comments";

/// Flags without which the run would be another one, or a gate would pass unchecked.
const REFUSED: &str = "ci ci-* serve-* html-to-markdown* transform-url add-random-query-params force-relative-urls \
    single-foreign-page browser* screenshot*";

fn is_listed(list: &str, name: &str) -> bool {
    list.split_whitespace()
        .any(|each| each.strip_suffix('*').map_or(each == name, |start| name.starts_with(start)))
}

fn long_name(flag: &str) -> Option<&str> {
    let words: Vec<&str> = SHORT_FLAGS.split_whitespace().collect();
    let by_short =
        || Some(words.as_chunks::<2>().0.iter().find(|[short, _]| flag.strip_prefix('-') == Some(short))?[1]);
    flag.strip_prefix("--")
        .or_else(by_short)
        .or((flag == "-H").then_some("header"))
        .or((flag == "-X").then_some("method"))
}

fn parse_switch(name: &str, value: &str) -> Result<bool, Invalid> {
    match value.to_ascii_lowercase().as_str() {
        "" | "1" | "yes" | "true" => Ok(true),
        "0" | "no" | "false" => Ok(false),
        _ => Err(Invalid::new("switch", &format!("--{name}={value}"), "use 1, 0, yes, no, true or false")),
    }
}

/// Long flags only, each joined to its value, after the program's name and a command.
pub(crate) fn translate(arguments: impl IntoIterator<Item = OsString>) -> Result<Vec<String>, Invalid> {
    let text = |argument: OsString| {
        argument
            .into_string()
            .map_err(|raw| Invalid::new("argument", &raw.to_string_lossy(), "it is not UTF-8"))
    };
    let mut rest = with_config_file(arguments.into_iter().map(text).collect::<Result<_, _>>()?)?;
    let cli = Cli::command();
    let flags = || cli.get_subcommands().chain([&cli]).flat_map(clap::Command::get_arguments);
    let is_command = |word: &str| word == "help" || cli.find_subcommand(word).is_some();
    let (mut command, mut translated, mut not_done) = (None, Vec::new(), Vec::new());

    while let Some(argument) = rest.pop_front() {
        let (flag, joined) =
            argument.split_once('=').map_or((&*argument, None), |(flag, value)| (flag, Some(value)));
        let Some(name) = long_name(flag).filter(|name| !name.is_empty()) else {
            if command.is_none() && !argument.starts_with('-') && !argument.contains(['/', '.']) {
                command = Some(argument);
            } else {
                command = command.or_else(|| (!argument.starts_with('-')).then(|| "crawl".to_owned()));
                translated.push(argument);
            }
            continue;
        };
        let ours = flags().find(|arg| {
            arg.get_long() == Some(name) || arg.get_all_aliases().is_some_and(|all| all.contains(&name))
        });
        match ours.map(|arg| arg.get_action().takes_values()) {
            Some(true) => {
                let value =
                    joined.map(str::to_owned).or_else(|| rest.pop_front_if(|next| !next.starts_with("--")));
                // A request body is sent as it is, quotes and all.
                let value =
                    value.map(|value| if name == "data" { value } else { unquote(&value).to_owned() });
                translated.push(value.map_or(format!("--{name}"), |value| format!("--{name}={value}")));
            }
            Some(false) => {
                translated.retain(|earlier| earlier.strip_prefix("--") != Some(name));
                translated
                    .extend(parse_switch(name, unquote(joined.unwrap_or("1")))?.then(|| format!("--{name}")));
            }
            None if [NOT_DONE, NEEDLESS, REFUSED].iter().any(|list| is_listed(list, name)) => {
                let takes_url = name.ends_with("-to") || name.ends_with("-endpoint");
                let is_value = |next: &mut String| {
                    !next.starts_with('-') && !is_command(next) && (takes_url || !next.contains("://"))
                };
                let value = joined.map(str::to_owned).or_else(|| rest.pop_front_if(is_value));
                let is_off = value.is_some_and(|value| matches!(unquote(&value), "" | "0" | "no" | "false"));
                if !is_off && is_listed(REFUSED, name) {
                    return Err(Invalid::new(
                        "flag",
                        flag,
                        "crawlcache does not do that; it crawls and caches",
                    ));
                }
                not_done.extend((!is_off && is_listed(NOT_DONE, name)).then(|| flag.to_owned()));
            }
            None => translated.push(format!("--{name}")),
        }
    }
    if !not_done.is_empty() {
        terminal::say(&format!(
            "warning: crawlcache does not do audits, reports or site exports; ignoring {}",
            not_done.join(", ")
        ));
    }
    let asks_for_crawl =
        translated.iter().any(|each| !matches!(each.as_str(), "-h" | "--help" | "-V" | "--version"));
    let command = command.or_else(|| asks_for_crawl.then(|| "crawl".to_owned()));
    Ok(["crawlcache".to_owned()].into_iter().chain(command).chain(translated).collect())
}

/// Puts the file's flags first, so that those of the command line win.
fn with_config_file(arguments: Vec<String>) -> Result<VecDeque<String>, Invalid> {
    let named = arguments.iter().enumerate().rev().find_map(|(index, argument)| {
        match argument.strip_prefix("--config-file")? {
            "" => arguments.get(index + 1).map(String::as_str),
            joined => joined.strip_prefix('='),
        }
    });
    let lines = named
        .map(|path| read_lines(Path::new(unquote(path)), "config file"))
        .transpose()?
        .unwrap_or_default();
    let joined = |(_, line): (usize, String)| match line
        .split_once(|each: char| each == '=' || each.is_whitespace())
    {
        Some((flag, value)) => {
            format!("{flag}={}", value.trim_start().strip_prefix('=').unwrap_or(value).trim())
        }
        None => line,
    };
    Ok(lines.into_iter().map(joined).chain(arguments).collect())
}

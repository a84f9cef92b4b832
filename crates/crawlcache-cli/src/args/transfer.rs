//! The flags of `import`, `export` and `copy`.

use std::path::PathBuf;

use clap::Args;
use crawlcache::{Invalid, KeyRules, Policy, Settings};
use crawlcache_client::parse_header_lines;
use crawlcache_core::units::parse_size;
use crawlcache_transfer::{Archive, Identity, ImportOptions};

use super::{FilterArgs, KeyArgs, StorageArgs, checked};

#[derive(Args)]
#[command(mut_arg("identity", |arg| arg.help(
    "Whose pages these are, where the source cannot tell: a user's name, or anonymous"
)))]
pub(crate) struct ImportArgs {
    /// A WARC, HAR or JSON Lines file, or the cache of Scrapy, Apify or SiteOne
    #[arg(value_name = "PATH", required = true)]
    pub(crate) paths: Vec<PathBuf>,
    /// The methods to import, where the source is not Scrapy's
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "GET,HEAD")]
    methods: Vec<String>,
    /// A header that the requests had, where the source does not hold them, as 'Name: value' (repeatable)
    #[arg(long, value_name = "LINE")]
    header: Vec<String>,
    /// The scheme of SiteOne's entries [default: https on port 443, else http]
    #[arg(long, value_parser = ["http", "https"])]
    scheme: Option<String>,
    /// A larger body, once decoded, is skipped
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = checked(parse_size))]
    max_body_size: u64,
    #[command(flatten)]
    key: KeyArgs,
    #[command(flatten)]
    storage: StorageArgs,
}

impl ImportArgs {
    pub(crate) fn settings(&self) -> Settings {
        let policy =
            Policy { methods: self.methods.clone(), max_body: self.max_body_size, ..Policy::default() };
        let key = KeyRules { identity: None, ..self.key.rules() };
        self.storage.apply(Settings { policy, key, ..Settings::default() })
    }

    pub(crate) fn options(&self) -> Result<ImportOptions, Invalid> {
        let identity = self.key.rules().identity.filter(|name| !name.is_empty()).map(|name| {
            if name.eq_ignore_ascii_case("anonymous") { Identity::Anonymous } else { Identity::Named(name) }
        });
        Ok(ImportOptions {
            identity,
            headers: parse_header_lines(&self.header)?,
            scheme: self.scheme.clone(),
        })
    }
}

#[derive(Args)]
pub(crate) struct ExportArgs {
    /// A file that ends in .warc.gz, .warc, .har or .jsonl; or - for standard output
    pub(crate) file: PathBuf,
    #[command(flatten)]
    pub(crate) filter: FilterArgs,
    /// warc.gz, warc, har or jsonl [default: by the file's name]
    #[arg(long, value_parser = checked(str::parse::<Archive>))]
    pub(crate) format: Option<Archive>,
    /// Also the pages that were fetched with credentials, cookies or an identity
    #[arg(long)]
    pub(crate) include_private: bool,
}

#[derive(Args)]
pub(crate) struct CopyArgs {
    /// The location to read
    pub(crate) from: String,
    /// The location to write
    pub(crate) to: String,
    #[command(flatten)]
    pub(crate) filter: FilterArgs,
    #[command(flatten)]
    pub(crate) storage: StorageArgs,
}

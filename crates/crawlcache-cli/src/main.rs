//! The `crawlcache` binary.

fn main() -> std::process::ExitCode {
    crawlcache_cli::run(std::env::args_os().skip(1)).into()
}

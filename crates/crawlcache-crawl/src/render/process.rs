//! The browser's process.

use std::env;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use tempfile::TempDir;

use super::RenderError;

const VARIABLE: &str = "CRAWLCACHE_BROWSER";
const NO_SANDBOX: &str = "CRAWLCACHE_NO_SANDBOX";
/// Chromium puts a socket under our folder in `TMPDIR`, and a socket's path has room for only 103 bytes.
const LONGEST_TMPDIR: usize = 40;
const NAMES: [&str; 6] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
];

/// The browser speaks on descriptors 3 and 4, and exits when they close, however we end. The shell
/// moves our pipes there, and stays to remove the profile (`$0`) if we cannot.
const SCRIPT: &str = r#"exec 3<&0 4>&1 </dev/null >&2; "$@" & exec 3<&- 4>&-; wait; sleep 1; rm -rf -- "$0""#;

const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--no-startup-window",
    // We answer every request, so the browser itself needs no network, and gets none.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    // Nothing that serves a person at a desktop.
    "--no-first-run",
    "--disable-gpu",
    "--disable-extensions",
    "--disable-component-extensions-with-background-pages",
    "--disable-default-apps",
    "--disable-breakpad",
    "--disable-field-trial-config",
    // Each tab has a window, whose address bar and spare process would double the cost of a page.
    "--disable-features=AimEnabled,BackForwardCache,HttpsUpgrades,InitialWebUI,LensOverlay,MediaRouter,\
        OptimizationHints,PaintHolding,PreloadTopChromeWebUI,RenderDocument,SpareRendererForSitePerProcess,\
        Translate,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,WebUIOmniboxPopup,WebUIReloadButton",
    "--password-store=basic",
    "--use-mock-keychain",
    "--mute-audio",
    "--animation-duration-scale=0",
    "--hide-scrollbars",
    // Containers have only 64 MB there.
    "--disable-dev-shm-usage",
    // Every tab runs as the one in front does.
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
];

/// A running browser, which is killed with all its helpers when this is dropped.
pub(super) struct Process {
    shell: Child,
    program: PathBuf,
    profile: TempDir,
}

fn find() -> Result<PathBuf, RenderError> {
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path =
        |name: &Path| env::split_paths(&path).map(|folder| folder.join(name)).find(|it| it.is_file());
    match env::var_os(VARIABLE).filter(|name| !name.is_empty()).map(PathBuf::from) {
        Some(name) if name.components().count() > 1 && name.is_file() => Ok(name),
        Some(name) => on_path(&name).ok_or_else(|| {
            RenderError::NoBrowser(format!(
                "{VARIABLE} is {}, and there is no such program; set it to Chrome or Chromium",
                name.display()
            ))
        }),
        None => NAMES.iter().find_map(|name| on_path(Path::new(name))).ok_or_else(|| {
            RenderError::NoBrowser(format!(
                "none is on PATH; install Chromium or Chrome (such as `apt install chromium`), or set {VARIABLE} to one"
            ))
        }),
    }
}

impl Process {
    pub(super) fn start() -> Result<(Self, ChildStdin, ChildStdout), RenderError> {
        let program = find()?;
        Self::spawn(&program)
            .map_err(|error| RenderError::NoBrowser(format!("cannot start {}: {error}", program.display())))
    }

    fn spawn(program: &Path) -> io::Result<(Self, ChildStdin, ChildStdout)> {
        let folder = |parent: PathBuf| tempfile::Builder::new().prefix("crawlcache-").tempdir_in(parent);
        let shorter = (env::temp_dir().as_os_str().len() > LONGEST_TMPDIR).then(|| folder("/tmp".into()));
        let profile = shorter.and_then(Result::ok).map_or_else(|| folder(env::temp_dir()), Ok)?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SCRIPT]).arg(profile.path()).arg(program).args(FLAGS);
        command.arg(format!("--user-data-dir={}", profile.path().join("data").display()));
        command.env("TMPDIR", profile.path()).stderr(File::create(profile.path().join("log"))?);
        command.args(env::var_os(NO_SANDBOX).is_some_and(|value| value == "1").then_some("--no-sandbox"));
        system::prepare(&mut command)?;
        let mut shell = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = shell.stdin.take().zip(shell.stdout.take()).expect("both are piped");
        Ok((Self { shell, program: program.into(), profile }, input, output))
    }

    /// The error for a browser that never answered, with the last thing that it said.
    pub(super) fn failure_to_start(&self) -> RenderError {
        let log = std::fs::read(self.profile.path().join("log")).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let last = log.lines().rfind(|line| line.contains("FATAL")).or(log.trim_end().lines().last());
        let says = |words: &[&str]| words.iter().any(|word| log.contains(word));
        let advice = if says(&["No usable sandbox", "new namespace", "SUID sandbox", "credentials.cc"]) {
            format!("it has no sandbox here; if you trust the site, set {NO_SANDBOX}=1")
        } else if says(&["Socket path too long"]) {
            "set TMPDIR to a shorter path".into()
        } else {
            format!("set {VARIABLE} to a working Chrome or Chromium")
        };
        RenderError::NoBrowser(format!(
            "{} did not start ({}); {advice}",
            self.program.display(),
            last.unwrap_or("it said nothing")
        ))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        system::kill_group(&self.shell);
        let _ = self.shell.wait();
        // A helper that is still dying may write one more file.
        for _ in 0..10 {
            match std::fs::remove_dir_all(self.profile.path()) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    std::thread::sleep(std::time::Duration::from_millis(20));
                }
                _ => break,
            }
        }
    }
}

#[cfg(unix)]
#[allow(unsafe_code, reason = "two system calls that take no pointers")]
mod system {
    use std::os::unix::process::CommandExt;
    use std::process::{Child, Command};

    pub(super) fn prepare(command: &mut Command) -> std::io::Result<()> {
        // SAFETY: it has no preconditions.
        if unsafe { libc::geteuid() } == 0 {
            // Chromium refuses to start as root otherwise.
            command.arg("--no-sandbox");
        }
        command.process_group(0);
        Ok(())
    }

    pub(super) fn kill_group(leader: &Child) {
        // SAFETY: the leader has not been waited for, so the id is still that of our own group.
        unsafe { libc::killpg(leader.id() as libc::pid_t, libc::SIGKILL) };
    }
}

#[cfg(not(unix))]
mod system {
    use std::process::{Child, Command};

    pub(super) fn prepare(_: &mut Command) -> std::io::Result<()> {
        Err(std::io::Error::other("rendering needs Linux or macOS; elsewhere use crawlcache.playwright"))
    }

    pub(super) fn kill_group(_: &Child) {}
}

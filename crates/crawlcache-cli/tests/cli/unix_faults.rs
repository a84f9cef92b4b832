//! Signals, a full disk and a read-only folder.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::{Mutex, mpsc};

use crate::origin::*;
use crate::support::*;

const PROGRAM: &str = env!("CARGO_BIN_EXE_crawlcache");

#[test]
fn after_ctrl_c_the_next_run_goes_on_from_the_cache() {
    let (arrived, wait_for_it) = mpsc::channel();
    let first_time = Mutex::new(Some(arrived));
    let site = Origin::start(move |seen, _| {
        let arrived = first_time.lock().unwrap().take_if(|_| seen.path == "/5");
        if arrived.is_some_and(|arrived| arrived.send(()).is_ok()) {
            std::thread::sleep(std::time::Duration::from_secs(30));
        }
        html(links(1..10))
    });
    let user = User::new();
    let crawl = user
        .command(PROGRAM)
        .args([&site.url("/"), "-w=1", "-rps=1000", "-t=60"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    wait_for_it.recv().unwrap();
    user.command("sh").args(["-c", &format!("kill -INT {}", crawl.id())]).status().unwrap();
    assert_eq!(Ran::from(crawl.wait_with_output().unwrap()).says("Interrupted").code, 130);
    site.take_log();
    assert_eq!(user.crawl(&site.url("/"), "").tally(), [5, 0, 5, 0]);
    assert_eq!(site.take_paths(), "/5 /6 /7 /8 /9");
}

#[test]
fn a_full_disk_costs_one_warning_and_no_request() {
    let body = |path: &str| {
        (0..20_000)
            .map(|index| format!("{path}{:x}", (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40))
            .collect::<String>()
    };
    let site =
        Origin::start(
            move |seen, _| {
                if seen.path == "/" { html(links(1..20)) } else { reply(200, "", body(&seen.path)) }
            },
        );
    // In blocks of 512 bytes: no room at all, then room for a few pages.
    for blocks in [0, 800] {
        let user = User::new();
        let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" \"$@\"");
        let ran = Ran::from(
            user.command("sh")
                .args(["-c", &script, PROGRAM, &site.url("/"), "-rps=100", "-o=json"])
                .output()
                .unwrap(),
        );
        assert_eq!(
            (ran.code, ran.tally(), ran.err.matches("warning").count()),
            (0, [0, 0, 20, 0], 1),
            "{}",
            ran.err
        );
        user.crawl(&site.url("/"), "");
        assert_eq!(user.crawl(&site.url("/"), "").tally(), [20, 0, 0, 0]);
        assert!(
            user.run(&format!("get {}", site.url("/7"))).out == body("/7") && user.run("verify").code == 0
        );
    }
}

#[test]
fn a_read_only_folder_still_gives_hits() {
    let (user, site) = (User::new(), Origin::of_pages(&[("/", "stored"), ("/new", "new")]));
    user.run(&format!("get {}", site.url("/")));
    let program = user.0.path().join("crawlcache");
    assert!(user.command("cp").arg(PROGRAM).arg(&program).status().unwrap().success());
    let set_mode =
        |path: &std::path::Path, mode| fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    fs::read_dir(user.cache()).unwrap().for_each(|file| set_mode(&file.unwrap().path(), 0o444));
    user.cache().ancestors().take(3).for_each(|folder| set_mode(folder, 0o555));

    let run = |path: &str, mode: &str| {
        let mut command = user.command(&program);
        // Permissions do not bind root.
        if program.metadata().unwrap().uid() == 0 {
            command.uid(65534);
        }
        Ran::from(command.args(["get", &site.url(path), "--mode", mode]).output().unwrap())
    };
    for mode in ["offline", "replay"] {
        let ran = run("/", mode);
        assert!(ran.says("hit").out == "stored" && !ran.err.contains("warning"), "{}", ran.err);
    }
    assert_eq!(run("/new", "replay").says("warning: cannot write").out, "new");
    user.cache().ancestors().take(3).for_each(|folder| set_mode(folder, 0o755));
}

use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use crawlcache::{Cache, Lookup, Reply, Step};

use crate::support::*;

/// How many of 50 callers, spread over `caches`, reach the origin, and what each gets.
fn stampede(caches: &[Cache], origin: impl Fn(usize) -> Option<Reply> + Sync) -> (usize, Vec<Option<Got>>) {
    let requests = AtomicUsize::new(0);
    let slow_origin = |_| {
        let number = requests.fetch_add(1, SeqCst);
        thread::sleep(Duration::from_millis(200));
        origin(number)
    };
    let got = thread::scope(|scope| {
        let callers: Vec<_> = (0..50)
            .map(|index| scope.spawn(move || exchange(&caches[index % caches.len()], &get("/"), slow_origin)))
            .collect();
        callers.into_iter().map(|caller| caller.join().unwrap()).collect()
    });
    (requests.into_inner(), got)
}

#[test]
fn concurrent_misses_make_one_request_even_across_handles() {
    let world = World::new();
    let (requests, got) = stampede(&[world.open(), world.open(), world.open()], |_| Some(html("whole")));
    assert_eq!(requests, 1);
    assert!(got.iter().all(|got| got.as_ref().unwrap().body == b"whole"));
}

#[test]
fn when_the_awaited_request_fails_one_waiter_asks() {
    let world = World::new();
    let (requests, got) = stampede(&[world.open()], |number| (number > 0).then(|| html("whole")));
    assert_eq!((requests, got.iter().flatten().count()), (2, 49));
}

#[test]
fn a_fetch_holds_up_only_its_own_key_and_only_until_dropped() {
    let world = World::new();
    let cache = world.open();
    let cancelled = cache.lookup(&get("/"));
    assert!(matches!(cache.poll(&get("/"), None), Step::Wait(_)));
    assert!(matches!(cache.poll(&get("/other"), None), Step::Done(Lookup::Fetch(_))));
    drop(cancelled);
    assert!(matches!(cache.poll(&get("/"), None), Step::Done(Lookup::Fetch(_))));
}

#[test]
fn a_stream_that_nobody_reads_does_not_block_its_own_caller() {
    let world = World::new();
    let cache = world.open();
    let Lookup::Fetch(mut unread) = cache.lookup(&get("/")) else { panic!("not a miss") };
    unread.answered(&html("").head);
    assert_eq!(ask(&cache, &get("/"), html("again")).refusal, None);
}

/// Runs this test binary again, as a process that stores `count` pages from `first` on.
fn spawn_writer(world: &World, first: usize, count: usize) -> Child {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "concurrency::writer_process", "--ignored"]).stdout(Stdio::null());
    command
        .env("WRITER_FOLDER", world.folder.path())
        .env("WRITER_PAGES", format!("{first} {count}"))
        .spawn()
        .unwrap()
}

#[test]
#[ignore = "the other tests run this as their child"]
fn writer_process() {
    let (Some(folder), Ok(pages)) = (std::env::var_os("WRITER_FOLDER"), std::env::var("WRITER_PAGES")) else {
        return;
    };
    let numbers: Vec<usize> = pages.split(' ').map(|number| number.parse().unwrap()).collect();
    let cache = open_folder(folder.as_ref());
    for number in numbers[0]..numbers[0] + numbers[1] {
        ask(&cache, &get(&format!("/{number}")), html(page(number)));
    }
    cache.close();
    assert_eq!(cache.counts().get("fault"), 0);
}

fn page(number: usize) -> String {
    format!("<p>page {number}</p>").repeat(number % 300 + 1)
}

#[test]
fn eight_processes_fill_one_new_cache() {
    let world = World::new();
    let writers: Vec<Child> = (0..8).map(|index| spawn_writer(&world, index * 500, 500)).collect();
    assert!(writers.into_iter().all(|mut writer| writer.wait().unwrap().success()));
    let cache = world.open();
    assert!((0..4000).all(|number| cached(&cache, &get(&format!("/{number}"))) == Some(page(number).into())));
    assert!(cache.upkeep().verify().unwrap().store_damage.is_none());
}

#[test]
fn a_killed_writer_damages_nothing_and_blocks_nobody() {
    let world = World::new();
    let mut stored = 0;
    for round in 0..5 {
        let mut writer = spawn_writer(&world, stored, 1_000_000);
        let watcher = world.open();
        assert!((0..3000).any(|_| {
            thread::sleep(Duration::from_millis(10));
            cached(&watcher, &get(&format!("/{stored}"))).is_some()
        }));
        thread::sleep(Duration::from_millis(round * 17));
        writer.kill().unwrap();
        writer.wait().unwrap();
        let found = world.open().upkeep().verify().unwrap();
        assert!(
            found.damaged.is_empty() && found.store_damage.is_none() && found.sound as usize > stored,
            "{found:?}"
        );
        stored = found.sound as usize;
    }
    let cache = world.open();
    assert!(
        (0..stored).all(|number| cached(&cache, &get(&format!("/{number}"))) == Some(page(number).into()))
    );
    assert_eq!(ask(&cache, &get(&format!("/{stored}")), html("next")).refusal, None);
}

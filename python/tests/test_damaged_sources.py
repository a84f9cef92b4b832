"""`import` of files that are cut, damaged or far too large. Each source is a real tool's, or our export."""

import functools
import gzip
import json
import pickle
import random
import shutil
import sys
from dataclasses import dataclass

import pytest
from archives import (
    ANONYMOUS,
    BODIES,
    PAGES,
    SITEONE,
    bodies,
    command,
    entries,
    run,
    site,
    skipped,
)
from origin import Origin
from recorders import APIFY, DUMB, chromium, spider, visit_site, wget, write_dumb

from crawlcache._native import run_command

ROUNDS = 15


@dataclass
class Sample:
    make: object
    # Whether a checksum covers its bodies. Without one only a cut can be noticed.
    is_checked: bool = False


def of_scrapy(settings):
    # Nothing in a plain folder tells the length of a body that came in chunks.
    paths = [path for path in PAGES if path != "/chunked"]
    return lambda folder, origin: spider(folder, [origin(path) for path in paths], settings)


def of_export(name):
    def make(folder, origin):
        command(
            origin("/"),
            f"--cache={folder.parent}/filled",
            "-rps=1000",
            "-irt",
            "--ignore-regex=banned",
            "--retries=0",
            code=4,
        )
        command("export", folder / name, f"--cache={folder.parent}/filled")

    return make


SAMPLES = {
    "wget-gzip": Sample(lambda folder, origin: wget(folder, origin("/"), "-r"), True),
    "wget-plain": Sample(
        lambda folder, origin: wget(folder, origin("/"), "-r", "--no-warc-compression"), True
    ),
    "chromium": Sample(lambda folder, origin: chromium(folder / "site.har", visit_site(origin))),
    "our-har": Sample(of_export("site.har"), True),
    "our-jsonl": Sample(of_export("site.jsonl"), True),
    "scrapy": Sample(of_scrapy({})),
    "scrapy-gzip": Sample(of_scrapy({"HTTPCACHE_GZIP": True}), True),
    "dumb": Sample(of_scrapy(DUMB)),
    "gnu": Sample(of_scrapy(DUMB | {"CONVERT_TO": "gnu"})),
    "ndbm": Sample(of_scrapy(DUMB | {"CONVERT_TO": "ndbm"})),
    "apify": Sample(of_scrapy(APIFY), True),
    "siteone": Sample(lambda folder, origin: shutil.copytree(SITEONE, folder / SITEONE.name)),
}


@pytest.fixture(scope="module")
def origin():
    server = Origin()
    server.answer = site
    yield server
    server.stop()


def damage(content, chance):
    content = bytearray(content)
    for _ in range(chance.choice([1, 1, 3, 30])):
        at, length = chance.randrange(len(content) + 1), chance.choice([1, 1, 4, 64, 2000])
        elsewhere = chance.randrange(len(content) + 1)
        patch = [chance.randbytes(length), b"\xff" * length, bytes(length), content[elsewhere:][:length]]
        content[at : at + chance.choice([length, length, 0])] = chance.choice([*patch, b""])
    return bytes(content)


@pytest.mark.parametrize("name", SAMPLES)
def test_damage_never_gives_a_crash_or_a_wrong_body(name, origin, tmp_path, capfd):
    sample, chance, source = SAMPLES[name], random.Random(name), tmp_path / "source"
    source.mkdir()
    sample.make(source, origin)
    files = {path: path.read_bytes() for path in sorted(source.rglob("*")) if path.is_file()}
    target = source if len(files) > 1 else min(files)
    survivors = complaints = 0
    for number in range(ROUNDS):
        is_cut, cache = number % 3 == 0, tmp_path / f"cache{number}"
        victims = chance.sample(sorted(files), 1 + len(files) // 10)
        # One to a folder, or a length could be lost along with the end of its body.
        victims = {path.parent: path for path in victims}.values()
        for path, content in files.items():
            cut = content[: chance.randrange(len(content) + 1)]
            path.write_bytes(content if path not in victims else cut if is_cut else damage(content, chance))
        code = run_command(["import", str(target), f"--cache={cache}", ANONYMOUS])
        said = "".join(capfd.readouterr())
        assert code in (0, 1, 101) and "panic" not in said, said
        found = bodies(cache)
        if is_cut or sample.is_checked:
            assert all(body == BODIES.get(path, body) for path, body in found.items()), number
        survivors, complaints = survivors + len(found), complaints + ("damaged" in said)
    assert survivors > ROUNDS * 2 and complaints > 0


@pytest.mark.parametrize("name", ["wget-gzip", "wget-plain", "our-jsonl"])
def test_one_cut_record_costs_no_other(name, origin, tmp_path):
    """As when a crawler is killed, and then appends to its file."""
    (source := tmp_path / "source").mkdir()
    SAMPLES[name].make(source, origin)
    [file] = source.glob("site.*")
    whole = file.read_bytes()
    file.write_bytes(cut := whole[: len(whole) // 2])
    report = command("import", file, f"--cache={tmp_path}/cut", code=1)
    assert 0 < report["imported"] < len(PAGES) and skipped(report)["damaged"] == 1
    assert str(file) in report["skipped"]["damaged"]["first"]

    file.write_bytes(cut + b"\n" * (name == "our-jsonl") + whole)
    assert skipped(command("import", file, f"--cache={tmp_path}/appended", code=1))["damaged"] == 1
    assert bodies(tmp_path / "appended").items() >= BODIES.items()


def test_a_page_whose_request_is_lost_does_not_become_anonymous(origin, tmp_path):
    warc = wget(tmp_path, origin("/"), "-r", "--no-warc-compression", "--header=Authorization: Bearer ann")
    start, _, rest = warc.read_bytes().rpartition(b"GET /long")
    warc.write_bytes(start + rest)
    report = command("import", warc, f"--cache={tmp_path}/cache", ANONYMOUS, code=1)
    assert (skipped(report)["damaged"], skipped(report)["unknown-request"]) == (1, 1)
    assert {entry.private for entry in entries(tmp_path / "cache")} == {True}


def warc_of(*blocks):
    fields = b"WARC/1.0\r\nWARC-Type: response\r\nWARC-Date: 2020-06-01T00:00:00Z\r\n"
    framed = b"%sWARC-Target-URI: http://site.test/%d\r\nContent-Length: %d\r\n\r\n%s\r\n\r\n"
    return b"".join(framed % (fields, number, len(block), block) for number, block in enumerate(blocks))


@functools.cache
def bombs():
    """File names, and small contents that would take 300 MB of memory, or a minute."""
    flood = gzip.compress(b"a" * 1_000_000) * 300
    pairs = b",".join([b'{"name":"a","value":"b"}'] * 2_500_000)
    head = b"WARC/1.0\r\nWARC-Type: response\r\nWARC-Target-URI: http://site.test/\r\n"
    return {
        "header.warc": gzip.compress(head) + flood,
        "block.warc": gzip.compress(head + b"Content-Length: 300000000\r\n\r\n") + flood,
        "body.warc": warc_of(b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + flood),
        "url.warc": warc_of(b"HTTP/1.1 200 OK\r\n\r\npage").replace(b"/0", b"/?" + b"token=abcdef&" * 70_000),
        "lines.warc": warc_of(b"HTTP/1.1 200 OK\r\n" + b"Set-Cookie: a=1\r\n" * 50_000 + b"\r\npage"),
        "line.jsonl": gzip.compress(b'{"url": "') + flood,
        "values.har": gzip.compress(b'{"log": {"entries": [{"response": {"headers": [' + pairs + b"]}}]}}"),
        "entry.har": gzip.compress(b'{"log": {"entries": [{"url": "') + flood,
        f"site.test-80/aa/{'a' * 32}.cache.gz": flood,
    }


def test_large_bodies_are_imported_one_at_a_time(tmp_path):
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n"
    blocks = [head + gzip.compress(random.Random(seed).randbytes(35_000_000), 0) for seed in range(3)]
    (tmp_path / "large.warc").write_bytes(warc_of(*blocks))
    report, peak = import_measured(tmp_path, tmp_path / "large.warc")
    assert report["imported"] == 3 and peak < 200


def import_measured(folder, *sources):
    """The report, and the peak of memory in megabytes."""
    timed = ["/usr/bin/time", "-qf%M", "-o", folder / "peak", sys.executable, "-m", "crawlcache"]
    done = run(*timed, "import", *sources, ANONYMOUS, f"--cache={folder}/cache", "--output=json")
    return json.loads(done.stdout), int((folder / "peak").read_text()) * 1024 / 1e6


def test_memory_stays_bounded(tmp_path):
    for name, content in bombs().items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    page = {
        "url": "http://site.test/",
        "status": 200,
        "body": b"",
        "headers": {b"a": [b"x" * 100_000] * 50_000},
    }
    nested = b"\x80\x04" + b"]" * 500_000 + b"a" * 499_999 + b"."
    write_dumb(tmp_path / "shop.db", {page["url"]: pickle.dumps(page, 4), "http://site.test/2": nested})

    report, peak = import_measured(tmp_path, tmp_path, tmp_path / "line.jsonl", "--max-body-size=32MiB")
    assert sum(skipped(report).values()) == len(bombs()) + 2 and peak < 200

"""A small site with every kind of reply, and the commands that move it in and out of a cache."""

import gzip
import json
import random
import subprocess
import sys
from pathlib import Path

from origin import Answer, redirect

import crawlcache

ANONYMOUS = "--identity=anonymous"
HERE = Path(__file__).parent
# What SiteOne Crawler 2.5.1 cached of this site; the two gzipped files are from a run with compression.
SITEONE = HERE / "siteone/127.0.0.1-36923"

LONG = "".join(f"<p>Línea {number} — {number**3}</p>\n" for number in range(900)).encode()
PAGES = {
    "/plain?b=2&a=1": Answer(b"<title>plain</title>", headers=[("X-Twice", "1"), ("X-Twice", "2")]),
    "/long": Answer(LONG),
    "/latin": Answer("<title>café</title>".encode("latin-1"), type="text/html; charset=iso-8859-1"),
    "/pixel.png": Answer(random.Random(1).randbytes(3000), type="image/png"),
    "/data.json": Answer(b'{"text": "a \\"quoted\\" } brace"}', type="application/json"),
    "/zipped": Answer(gzip.compress(LONG[:999] + b"zipped"), headers=[("Content-Encoding", "gzip")]),
    "/chunked": Answer([b"<title>in ", b"chunks</title>"]),
    "/moved": redirect("/long", 301),
    "/gone": Answer(b"<title>gone</title>", 404),
}
BAD = {
    "/banned": Answer(b"slow down", 429),
    "/challenge": Answer(b"<title>Just a moment...</title>", headers=[("cf-mitigated", "challenge")]),
    "/to-challenge": redirect("/challenge"),
    "/empty": Answer(b""),
}
PAGES["/"] = Answer("".join(f'<a href="{path}">link</a>' for path in [*PAGES, *BAD]).encode())
BODIES = {path.replace("b=2&a=1", "a=1&b=2"): page.body for path, page in PAGES.items()} | {
    "/zipped": LONG[:999] + b"zipped",
    "/chunked": b"<title>in chunks</title>",
}


def site(seen):
    return (PAGES | BAD).get(seen.target, Answer(b"no", 500))


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120, **options)


def cli(*arguments, **options):
    return run(sys.executable, "-m", "crawlcache", *arguments, **options)


def command(*arguments, code=0):
    """Runs crawlcache, and returns its JSON, or its error."""
    done = cli(*arguments, "--output=json")
    assert done.returncode == code, done.stdout + done.stderr
    return json.loads(done.stdout) if done.stdout else done.stderr


def skipped(report):
    return {reason: found["count"] for reason, found in report["skipped"].items()}


def entries(cache):
    with crawlcache.Cache(cache) as opened:
        return list(opened)


def bodies(cache):
    return {"/" + entry.url.split("/", 3)[3]: entry.body for entry in entries(cache)}


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime) for path in folder.rglob("*") if path.is_file()}

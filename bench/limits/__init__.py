"""Each stated limit, with input just under it and far past it, under a cap on memory and time."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..measure import CRAWLCACHE, print_table
from . import files, site, visits
from .caps import Outcome, capped


@dataclass
class Adapters:
    """Each method makes a job, which takes its cap in megabytes."""

    base: str
    scratch: Path

    def command(self, *arguments: str, visit: Callable[[str], str] | None = None) -> "Job":
        return partial(capped, [CRAWLCACHE, f"--cache={self.scratch}/cache", *arguments], visit=visit)

    def get(self, path: str, *flags: str) -> "Job":
        return self.command("get", self.base + path, *flags)

    def crawl(self, path: str, *flags: str) -> "Job":
        return self.command(
            "crawl", self.base + path, "-rps=1000", "-mvu=30", "--timeout=20", "--retries=0", *flags
        )

    def recrawl(self, path: str) -> "Job":
        crawl = self.crawl(path, "--mode=refresh")
        return lambda megabytes: [crawl(megabytes), crawl(megabytes)][-1]

    def extract(self, path: str, fields: int = 1) -> "Job":
        schema, examples = self.scratch / f"schema{fields}.json", self.scratch / "examples.json"
        schema.write_text(json.dumps({"title": "string"} | {f"f{n}": "string?" for n in range(1, fields)}))
        examples.write_text(json.dumps({"url": f"{self.base}/page/0", "records": {"title": "Title"}}))
        return self.command("extract", self.base + path, f"--schema={schema}", f"--examples={examples}")

    def ask_llm(self, path: str) -> "Job":
        (schema := self.scratch / "schema.json").write_text('{"title": "string"}')
        flags = [f"--schema={schema}", f"--llm-url={self.base}{path}", "--llm-model=any"]
        return self.command("extract", f"{self.base}/page/0", *flags)

    def proxy(self, visit: Callable[..., str], path: str, *arguments: object) -> "Job":
        flags = [
            "--listen=0",
            f"--ca-dir={self.scratch}/ca",
            "--output=json",
            "--methods=GET,POST",
            "--workers=2",
        ]
        return self.command("proxy", *flags, visit=lambda proxy: visit(proxy, self.base + path, *arguments))

    def python(self, adapter: str, path: str) -> "Job":
        script = str(Path(__file__).with_name("client.py"))
        return partial(
            capped, [sys.executable, "-P", script, adapter, f"{self.scratch}/cache", self.base + path]
        )

    def archive(self, name: str, *then: str) -> "Job":
        """Imports a file. If a command follows, that is what is measured."""

        def job(megabytes: int) -> Outcome:
            path = files.write(self.scratch / name)
            outcome = self.command("import", str(path), "--identity=anonymous")(megabytes)
            path.unlink()
            return self.command(*then)(megabytes) if then else outcome

        return job


Job = Callable[[int], Outcome]
# The limit, the input, the job, a pattern for what it must say, what that means, and the cap in megabytes.
Case = tuple[str, str, Job, str, str, int]


def bodies(by: Adapters) -> Iterator[Case]:
    body, passes = "Body, 256 MiB", "not stored, as it is larger.*printed 1000 MB"
    yield body, "get: 260 MB", by.get("/noise/260"), r"\(absent\)\n.*printed 260 MB", "stored", 600
    yield body, "get: the same as JSON", by.get("/noise/260", "-o=json"), "printed 346 MB", "stored", 950
    yield body, "get: 1 GB", by.get("/noise/1000"), passes, "passes", 50
    yield body, "get: 1 GB, unannounced", by.get("/unannounced/1000"), passes, "passes", 330
    yield body, "get: gzip of 260 MB", by.get("/gzip/260"), r"\(absent\)\n.*printed 260 MB", "stored", 330
    for coding in ["gzip", "br", "zstd"]:
        yield body, f"get: {coding} of 500 MB", by.get(f"/{coding}/500"), "not stored.*500 MB", "passes", 330
    yield body, "crawl: 10 zstd of 5 GB", by.crawl("/bombs/10"), "is larger than.*10 failures", "refused", 330
    yield body, "proxy: 260 MB", by.proxy(visits.twice, "/noise/260"), "hit.*260 MB", "stored", 900
    yield body, "proxy: 1 GB", by.proxy(visits.ask, "/unannounced/1000"), "200.*1000 MB", "passes", 150
    yield body, "proxy: 8 zstd of 5 GB", by.proxy(visits.at_once, "/zstd/5000", 8), "^8 ans", "passes", 350
    yield (
        body,
        "proxy: 16 of 50 MB at once",
        by.proxy(visits.at_once, "/noise/50", 16),
        "^16 ans",
        "stored",
        500,
    )
    yield body, "requests: 260 MB", by.python("requests", "/noise/260"), "260 MB, 1 stored", "stored", 650
    refused = "1000 MB, 0 stored.*too-large"
    for adapter in ["requests", "httpx", "aiohttp", "curl_cffi"]:
        yield body, f"{adapter}: 1 GB", by.python(adapter, "/noise/1000"), refused, "passes", 100
    yield body, "aiohttp: zstd of 1 GB", by.python("aiohttp", "/zstd/1000"), refused, "passes", 400
    upload = "Request body, 4 MiB"
    yield upload, "proxy: 4 MB", by.proxy(visits.twice, "/page/0", 4), "hit", "stored", 80
    yield upload, "proxy: 500 MB", by.proxy(visits.twice, "/page/0", 500), "200.*uncacheable", "passes", 80
    capped_crawl = by.crawl("/videos/20", "--max-size=50MB")
    yield "`--max-size` 50 MB", "crawl: 200 MB", capped_crawl, "21 misses, 0 failures", "evicts", 200


def heads(by: Adapters) -> Iterator[Case]:
    head, many = "Head, 256 lines and 128 KiB", {f"X-{number}": "1" for number in range(10_000)}
    yield head, "get: 250 lines", by.get("/lines/250"), "miss", "stored", 50
    yield head, "get: 100,000 lines", by.get("/lines/100000"), "head is too large", "refused", 50
    yield head, "get: 100 MB", by.get("/line/100000000"), "head is too large", "refused", 50
    yield head, "proxy: 130 kB", by.proxy(visits.raw, "/line/130000"), "200 OK.*page", "served", 50
    yield head, "proxy: 100 MB", by.proxy(visits.ask, "/line/100000000"), "502.*over 128 KiB", "refused", 50
    yield head, "proxy: request of 10,000 lines", by.proxy(visits.ask, "/", many), "431.*256 l", "refused", 50
    yield "Codings, 4", "get: 1,000", by.get("/codings/1000"), "more than 4 content", "refused", 50
    yield (
        "Interim replies, 16",
        "proxy: 1,000",
        by.proxy(visits.raw, "/interim/10"),
        "502.*16 int",
        "refused",
        50,
    )
    yield "Redirects, 20", "get: 20", by.get("/hops/20"), "Title", "followed", 50
    yield "Redirects, 20", "get: 1,000", by.get("/hops/1000"), "more than 20 redirects", "refused", 50
    yield "Redirects, 20", "crawl: 1,000", by.crawl("/hops/1000"), "more than 20 redirects", "refused", 50
    url, too_long = "URL, 2,083", "max-url-length: left out 1 URL"
    yield url, "crawl: link of 10 MB", by.crawl("/long-link/10000000"), too_long, "left out", 100
    yield url, "crawl: `<base>` of 1 MB", by.crawl("/long-base/1000000"), too_long, "left out", 100
    yield (
        "Slow hashes, 9 for a URL",
        "get: 5,000 passwords",
        by.get("/passwords/5000"),
        "Title",
        "stored",
        150,
    )
    clients = "Connections, 10,000"
    yield clients, "proxy: 10,000", by.proxy(visits.crowd, "/", 10_000), "at once.*200", "served", 250
    yield clients, "proxy: 12,000", by.proxy(visits.crowd, "/", 12_000), "waited.*200", "wait", 250


def pages(by: Adapters) -> Iterator[Case]:
    html, fine, title = "HTML, 32 MiB", "1 miss, 0 failures", '"title":"Title"'
    yield html, "crawl: 31 MB of links", by.crawl("/links/1200000"), "left out 1199971", "followed", 400
    yield html, "second crawl: 100 MB of URLs", by.recrawl("/moved-base/50000"), fine, "parsed", 100
    yield html, "crawl: 33 MB of tags", by.crawl("/tags/33"), fine, "parsed", 500
    yield html, "crawl: a million attributes", by.crawl("/attributes/1000000"), fine, "parsed", 150
    yield html, "crawl: 200 MB", by.crawl("/text/200"), "left out the links", "stored", 500
    yield html, "extract: 33 MB", by.extract("/text/33"), title, "parsed", 300
    yield html, "extract: 200 MB", by.extract("/text/200"), "page is larger than", "refused", 500
    depth = "HTML depth, 512"
    yield depth, "extract: 500", by.extract("/deep/500"), title, "parsed", 50
    yield depth, "extract: 3 million", by.extract("/deep/3000000"), "more than 512 deep", "refused", 100
    yield depth, "crawl: 3 million", by.crawl("/deep/3000000"), fine, "stored", 100
    json = "JSON, 32 MiB and 64 levels"
    yield json, "crawl: 33 MB of zeros", by.crawl("/wide-json/33"), fine, "parsed", 500
    yield json, "crawl: 200 MB", by.crawl("/wide-json/200"), fine, "stored", 500
    yield json, "crawl: 15 million levels", by.crawl("/deep-json/15000000"), fine, "stored", 150
    yield json, "extract: JSON-LD of a million levels", by.extract("/deep-ld/1000000"), title, "ignored", 50
    yield "Schema, 200 fields", "extract: 200", by.extract("/page/0", 200), title, "read", 50
    yield (
        "Schema, 200 fields",
        "extract: 100,000",
        by.extract("/page/0", 100_000),
        "and 200 f",
        "refused",
        100,
    )
    llm = "An LLM's reply, 4 MiB"
    yield llm, "extract: 4 million levels", by.ask_llm("/llm/4"), "is not JSON", "refused", 100
    yield llm, "extract: 100 MB", by.ask_llm("/llm/100"), "larger than 4 MiB", "refused", 100
    diff = by.archive("versions.warc", "diff", "http://site.test/0")
    yield "Aligned lines, 2 million", "diff: 20 million", diff, "printed [1-9]", "coarse", 700
    sitemap = "Sitemap, 50 MiB"
    yield sitemap, "crawl: 51 MB", by.crawl("/sitemap/900000/s.xml"), "left out 899971", "followed", 300
    yield (
        sitemap,
        "crawl: gzip of 5 GB",
        by.crawl("/packed-sitemap/5000/s.xml.gz"),
        "unusable",
        "refused",
        150,
    )
    robots = by.crawl("/links/20", "-H", "X-Robots: /robots/2000000")
    yield "robots.txt, 500 KiB", "crawl: 55 MB of patterns", robots, "21 misses", "start is read", 200


def imports(by: Adapters) -> Iterator[Case]:
    body, over = "Imported body, 256 MiB", "Skipped 1: over --max-body-size"
    yield body, "WARC: 2 of 260 MB", by.archive("large.warc"), "Imported 2", "stored", 900
    yield body, "WARC: 2 GB", by.archive("huge.warc"), over, "skipped", 50
    yield body, "WARC: zstd of 5 GB", by.archive("bomb.warc"), over, "skipped", 330
    for name, ending in [("JSON Lines", "jsonl"), ("HAR", "har")]:
        yield body, f"{name}: 260 MB", by.archive(f"large.{ending}"), "Imported 1", "stored", 900
        yield body, f"{name}: 2 GB", by.archive(f"huge.{ending}"), over, "skipped", 600
    head = "Imported head, 1 MiB and 5,000 lines"
    yield head, "WARC: 4,900 cookies", by.archive("cookies.warc"), "Imported 1", "stored", 100
    yield head, "WARC: 40,000 cookies", by.archive("lines.warc"), "5000 header lines", "skipped", 100
    yield head, "WARC: 50 MB", by.archive("head.warc"), "head has no end", "skipped", 100
    yield "Imported values, 200,000", "HAR: 50 million", by.archive("wide.har"), "200000 val", "skipped", 150
    yield (
        "Imported values, 200,000",
        "HAR: 10 million levels",
        by.archive("deep.har"),
        "damaged",
        "skipped",
        100,
    )
    yield (
        "Import memory, 200 MB",
        "WARC: revisits of 250 MB",
        by.archive("revisits.warc"),
        "Imported 5000",
        "stored",
        200,
    )


def run() -> None:
    rows, broken = [], []
    with site.serve() as base, tempfile.TemporaryDirectory() as scratch:
        by = Adapters(base, Path(scratch))
        for limit, given, job, expected, meaning, cap in [*bodies(by), *heads(by), *pages(by), *imports(by)]:
            if os.environ.get("LIMITS_ONLY", "") not in f"{limit} {given}":
                continue
            outcome = job(cap)
            shutil.rmtree(by.scratch / "cache", ignore_errors=True)
            if not outcome.shows(expected) or outcome.peak_megabytes > cap:
                broken.append(f"{limit}, {given}: {outcome!r:.600}")
                meaning = "BROKEN"
            rows.append(
                [limit, given, meaning, f"{outcome.seconds:.1f}", f"{outcome.peak_megabytes:.0f} / {cap}"]
            )
    print_table("Limits", ["Limit", "Input", "Outcome", "Seconds", "Peak MB / cap"], rows)
    if broken:
        sys.exit("\n".join(broken))

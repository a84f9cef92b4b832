"""Runs the manual's examples, page by page, against a site on loopback. Those in Rust are doctests."""

import json
import os
import re
import shutil
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest
from archives import run
from origin import Answer, closed_port

from testbed.redis import Redis

DOCS = Path(__file__).parents[2] / "docs"
PAGES = {page.name: page.read_text() for page in sorted(DOCS.glob("*.md"))}

# Commands that are left out, by how they start.
NOT_RUN = {
    "pip install": "installs",
    "bench/run": "takes minutes",
    "0 6 * * *": "is a line for cron",
    "export CRAWLCACHE_DIR=s3:": "names a bucket at Amazon",
    "CRAWLCACHE_PROXY_PASSWORD=": "listens beyond loopback",
    "crawlcache proxy --proxy": "needs a gateway",
    "python examples/three_layers.py": "is run by test_playwright.py",
}

# What a page takes for granted.
GIVEN = {
    ("commands.md", "sh"): "crawlcache get https://example.com/docs/1",
    (
        "moving.md",
        "sh",
    ): "scrapy crawl front -s HTTPCACHE_ENABLED=1\ncrawlcache get https://example.com/docs/1",
    ("selectors.md", "sh"): """echo '{"title": "string"}' > schema.json
echo '{"_url": "https://shop.example/1", "title": "Dune"}' > examples.jsonl
crawlcache extract https://shop.example/2 --schema schema.json --examples examples.jsonl
id=$(crawlcache selectors ls | grep -Eo '\\b[0-9a-f]{8,}\\b')""",
    ("ui.md", "sh"): "crawlcache get https://example.com/",
    ("extracting.md", "python"): "import crawlcache",
    ("selectors.md", "python"): "html = '<h1>Dune</h1>'",
}

SHELL = """set -euo pipefail
crawlcache() { python -m crawlcache "$@"; }
serve() {
    python -m "$@" --listen 127.0.0.1:$PORT &
    trap "kill $!" EXIT
    curl --silent --retry 30 --retry-delay 1 --retry-connrefused http://127.0.0.1:$PORT/
}
"""

FRONT_SPIDER = """import scrapy
class Front(scrapy.Spider):
    name, start_urls = "front", ["https://shop.example/"]
    def parse(self, response):
        print("cached" in response.flags)
"""


def site(seen):
    """A bookshop, and a model that reads its pages."""
    books = [{"title": "Emma", "price": 12.5}, {"title": "Dune", "price": 9.99}]
    if seen.path.endswith("/chat/completions"):
        book = next(book for book in books if book["title"].encode() in seen.body)
        reply = {"choices": [{"message": {"content": json.dumps(book)}}]}
        return Answer(json.dumps(reply), type="application/json")
    if seen.path.startswith("/api/"):
        return Answer('{"stock": 3}', type="application/json")
    return """<main><h1>{title}</h1><p class=price>${price}</p></main><a href=/item/1>More</a>
        <button onclick="this.className = 'review'">Reviews</button>""".format(
        **books[seen.path.endswith("1")]
    )


@pytest.fixture(scope="module")
def redis():
    with Redis() as server:
        yield server


def examples(page):
    """Each block's language and code. Python that starts with a constant is a Scrapy project's settings."""
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", PAGES[page], re.M | re.S):
        if language == "python" and re.match("[A-Z_]+ = ", code):
            language = "settings"
        yield language, "".join(line for line in code.splitlines(True) if not line.startswith(tuple(NOT_RUN)))


@pytest.mark.parametrize("page", [page for page in PAGES if any(code for _, code in examples(page))])
def test_the_examples_run(page, origin, redis, tmp_path):
    origin.answer, port = site, closed_port()
    environment = {name: os.environ[name] for name in os.environ if name.startswith(("PYTHON", "TLDEXTRACT"))}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment |= {"HOME": str(tmp_path), "PATH": path, "PORT": str(port)}

    def localised(code):
        for pattern, replacement in {
            r"127\.0\.0\.1:808\d": f"127.0.0.1:{port}",
            r"https://(example\.com|shop\.example|api\.openai\.com)": origin(""),
            r"example\.com|shop\.example": origin("").removeprefix("http://"),
            r"redis://(localhost|:PASSWORD@cache\.internal)": redis.access(Path(page).stem)[0],
            r"(?m)^crawlcache (proxy|ui)\b": r"serve \g<0>",
            r"chromium\.launch\(\)": f"chromium.launch(executable_path={shutil.which('chromium')!r})",
            "3fa9c2d1": "$id",
        }.items():
            code = re.sub(pattern, replacement, code)
        assert not re.findall(r"(?:https?|rediss?|s3)://(?!\S*127\.0\.0\.1|\")\S+", code), "leaves loopback"
        return code

    def execute(*command):
        done = run(*command, cwd=tmp_path, env=environment, stdin=subprocess.DEVNULL)
        assert done.returncode == 0 and not re.search("Traceback|ERROR", done.stderr), (
            done.stdout + done.stderr
        )
        return done.stdout

    def configure(settings):
        (tmp_path / "settings.py").write_text(
            f"SPIDER_MODULES = ['spiders']\nTELNETCONSOLE_ENABLED = 0\n{settings}"
        )

    (tmp_path / "scrapy.cfg").write_text("[settings]\ndefault = settings")
    (tmp_path / "spiders").mkdir()
    (tmp_path / "spiders/__init__.py").write_text(localised(FRONT_SPIDER))
    configure("")

    for language, blocks in groupby(examples(page), key=lambda block: block[0]):
        blocks = [localised(code) for _, code in blocks]
        code = "\n".join([localised(GIVEN.get((page, language), "")), *blocks])
        if language == "sh":
            execute("bash", "-xc", SHELL + code)
        elif language == "settings":
            for settings in blocks:
                configure(settings)
                execute("scrapy", "crawl", "front")
                assert execute("scrapy", "crawl", "front") == "True\n"
        elif "scrapy.Spider" in code:
            (tmp_path / "spiders/example.py").write_text(code)
        else:
            execute("python", "-c", code)


@pytest.mark.parametrize("command", NOT_RUN)
def test_a_command_that_is_left_out_is_still_in_the_manual(command):
    assert any(f"\n{command}" in text for text in PAGES.values())


def test_every_command_is_listed():
    commands = re.findall(r"^  ([a-z]+)  ", run(sys.executable, "-m", "crawlcache", "--help").stdout, re.M)
    assert {*re.findall(r"\[`(\w+)`\]", PAGES["commands.md"]), "help"} == set(commands)


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall("^#+ (.*)", PAGES[page], re.M)
        return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

    broken = [
        (page, file, anchor)
        for page, text in PAGES.items()
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text)
        if not (DOCS / file).exists() or (anchor and anchor not in anchors(file or page))
    ]
    assert not broken

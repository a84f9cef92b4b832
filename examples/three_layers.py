"""Crawls, renders and extracts a shop that JavaScript builds; then again, after one price has changed.

Arguments go to `extract`, in place of the two examples: --llm-url URL --llm-model NAME.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ITEMS = {
    "kettle": {"name": "Steel kettle", "price": 39.0},
    "mug": {"name": "Blue mug", "price": 7.25},
    "lamp": {"name": "Desk lamp", "price": 24.5},
    "rug": {"name": "Wool rug", "price": 120.0},
    "clock": {"name": "Wall clock", "price": 15.75},
}


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments: object) -> None:
        pass


def main(folder: Path) -> None:
    def write(name: str, content: object) -> None:
        (folder / name).write_text(json.dumps(content))

    def crawlcache(*arguments: str) -> None:
        print("\n$ crawlcache", *arguments, flush=True)
        subprocess.run(
            [sys.executable, "-m", "crawlcache", *arguments, "--cache=cache"], cwd=folder, check=True
        )

    shutil.copytree(Path(__file__).parent / "shop", folder / "shop")
    (folder / "shop/api").mkdir()
    for name, content in [("items", list(ITEMS)), *ITEMS.items()]:
        write(f"shop/api/{name}.json", content)
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=folder / "shop"))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    shop = f"http://127.0.0.1:{server.server_port}/"

    write("schema.json", {"name": "string", "price": "number"})
    write("examples.json", [{"_url": f"{shop}?item={name}", **ITEMS[name]} for name in ("kettle", "mug")])
    extract = ["extract", "/?item=*", "--browser", "--schema=schema.json"]

    crawlcache("crawl", shop, "--browser")
    crawlcache(*extract, *(sys.argv[1:] or ["--examples=examples.json"]))

    write("shop/api/lamp.json", ITEMS["lamp"] | {"price": 19.9})
    # Last-Modified counts whole seconds.
    os.utime(folder / "shop/api/lamp.json", (time.time() + 2,) * 2)
    crawlcache("crawl", shop, "--browser", "--mode=refresh")
    crawlcache(*extract, *sys.argv[1:])
    crawlcache("stats")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

"""Export and import of WARC, beside warcio writing the same records."""

import hashlib
import io
import subprocess
import tempfile
import time
from pathlib import Path

from backports import zstd
from warcio import ArchiveIterator, WARCWriter

from .crawl import FLAGS
from .measure import CRAWLCACHE, beside, cost_of, print_table
from .sites import CPPREFERENCE, OPENJDK, POSTGRESQL, PYTHON, serve


def rewrite_with_warcio(ours: Path, theirs: Path) -> float:
    """CPU seconds for making and writing the records. Reading them is not counted."""
    spent = 0.0
    with ours.open("rb") as source, theirs.open("wb") as target:
        writer = WARCWriter(target, gzip=theirs.suffix == ".gz", warc_version="1.1")
        for record in ArchiveIterator(source):
            body, fields = record.raw_stream.read(), dict(record.rec_headers.headers)
            kept = {name: value for name, value in fields.items() if "Digest" not in name}
            url, head = fields.get("WARC-Target-URI", ""), record.http_headers
            began = time.process_time()
            made = writer.create_warc_record(
                url, record.rec_type, io.BytesIO(body), len(body), warc_headers_dict=kept, http_headers=head
            )
            writer.write_record(made)
            spent += time.process_time() - began
    return spent


def floor(ours: Path, copy: Path) -> float:
    """CPU seconds of what no export can leave out: decompressing each body, its two SHA-1s, and the write."""
    spent = 0.0
    with ours.open("rb") as source, copy.open("wb") as target:
        for record in ArchiveIterator(source):
            frame = zstd.compress(record.raw_stream.read(), 6)
            began = time.process_time()
            body = zstd.decompress(frame)
            # The block's digest starts with the head, so the two share no work.
            hashlib.sha1(body).digest(), hashlib.sha1(body).digest()
            target.write(body)
            spent += time.process_time() - began
    return spent


def run() -> None:
    rows = []
    for site in [POSTGRESQL, PYTHON, CPPREFERENCE, OPENJDK]:
        with tempfile.TemporaryDirectory() as scratch, serve(site.root) as base:
            cache, urls = f"--cache={scratch}/cache", Path(scratch, "urls")
            urls.write_text("\n".join(base + page for page in site.pages()))
            cost_of([CRAWLCACHE, f"--url-list={urls}", cache, "-sp", "-das", *FLAGS])
            count = len(subprocess.check_output([CRAWLCACHE, "ls", cache]).splitlines())
            row = [site.name, str(count)]
            for ending in ["warc", "warc.gz"]:
                ours, theirs = Path(scratch, f"ours.{ending}"), Path(scratch, f"theirs.{ending}")
                export = cost_of([CRAWLCACHE, "export", str(ours), cache])
                row += [f"{export.cpu:.2f}", beside(export.cpu, rewrite_with_warcio(ours, theirs))]
                if ending == "warc":
                    row.append(beside(export.cpu, floor(ours, theirs)))
            back = cost_of([CRAWLCACHE, "import", str(ours), f"--cache={scratch}/back"])
            sizes = f"{ours.stat().st_size / 1e6:.1f} / {theirs.stat().st_size / 1e6:.1f}"
            peaks = f"{export.peak_megabytes:.0f} / {back.peak_megabytes:.0f}"
            rows.append([*row, sizes, f"{back.cpu:.2f}", peaks])
    columns = ["Site", "Replies", "Export .warc", "warcio", "Floor", "Export .warc.gz", "warcio"]
    print_table(
        "WARC: CPU seconds", [*columns, "MB, ours / warcio", "Import", "Peak MB, export / import"], rows
    )

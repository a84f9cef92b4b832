"""`import` of WARC records that refer to an earlier capture for their body."""

import gzip
import io

import pytest
from archives import (
    ANONYMOUS,
    BODIES,
    bodies,
    command,
    entries,
    site,
    skipped,
)
from recorders import wget
from warcio import StatusAndHeaders, WARCWriter

import crawlcache
from crawlcache.requests import CachedSession

URL, MAY, JUNE = "http://site.test/", "2020-05-01T00:00:00Z", "2020-06-01T00:00:00Z"
PROFILES = "http://netpreserve.org/warc/1.1/revisit/"


def test_what_wget_deduplicated_is_imported_in_any_order(origin, tmp_path):
    origin.answer = site
    [first, second] = folders = [tmp_path / "first", tmp_path / "second"]
    [folder.mkdir() for folder in folders]
    original = wget(first, origin("/"), "-r", "--warc-cdx")
    again = wget(second, origin("/"), "-r", f"--warc-dedup={first}/site.cdx", "--header=Accept-Language: de")

    alone = command("import", again, f"--cache={tmp_path}/alone")
    assert alone["imported"] < len(BODIES) / 2 and "import both" in alone["skipped"]["no-body"]["first"]
    report = command("import", again, original, f"--cache={tmp_path}/both")
    assert "no-body" not in skipped(report)
    assert sorted(entry.body for entry in entries(tmp_path / "both")) == sorted([*BODIES.values()] * 2)


class Archive:
    """One gzipped page from May, and then revisits from June."""

    def __init__(self):
        self.file = io.BytesIO()
        self.writer = WARCWriter(self.file, gzip=False)
        lines = {"Content-Encoding": "gzip", "ETag": '"1"', "Set-Cookie": "id=of-the-first-visitor"}
        self.original = self.writer.create_warc_record(
            URL,
            "response",
            io.BytesIO(gzip.compress(b"page")),
            http_headers=self.head("200 OK", lines),
            warc_headers_dict={"WARC-Date": MAY},
        )
        self.writer.write_record(self.original)

    def head(self, status, lines):
        return StatusAndHeaders(status, list(lines.items()), protocol="HTTP/1.1")

    def revisit(self, url, profile, fields, status=None, lines=None):
        head = status and self.head(status, lines or {})
        record = self.writer.create_revisit_record(url, "sha1:NONE", "", "", head, {"WARC-Date": JUNE})
        for name in ["WARC-Refers-To-Target-URI", "WARC-Refers-To-Date"]:
            record.rec_headers.remove_header(name)
        for name, value in (fields | {"WARC-Profile": PROFILES + profile}).items():
            record.rec_headers.replace_header(name, value or self.original.rec_headers[name])
        self.writer.write_record(record)

    def imported(self, folder):
        # As one gzip member, in which no record can be sought.
        (folder / "a.warc.gz").write_bytes(gzip.compress(self.file.getvalue()))
        return command("import", folder / "a.warc.gz", f"--cache={folder}/cache", ANONYMOUS)


def test_a_revisit_of_another_url_has_its_own_head_and_no_one_else_s_cookie(tmp_path):
    archive, same = Archive(), {"WARC-Payload-Digest": None}
    archive.revisit(URL + "gone", "identical-payload-digest", same, "404 Not Found", {"X-Own": "1"})
    archive.revisit(URL + "headless", "identical-payload-digest", same)
    archive.revisit(URL + "changed", "identical-payload-digest", {}, "200 OK")
    archive.revisit(URL + "unknown", "diff", same, "200 OK")
    assert skipped(archive.imported(tmp_path)) == {"no-body": 2}
    assert bodies(tmp_path / "cache") == dict.fromkeys(["/", "/gone", "/headless"], b"page")
    _, gone, headless = entries(tmp_path / "cache")
    assert (gone.status, headless.status) == (404, 200) and "X-Own" in str(gone.headers)
    command("copy", tmp_path / "cache", tmp_path / "part", "/headless")
    with crawlcache.Cache(tmp_path / "part", mode="offline") as cache, CachedSession(cache) as session:
        assert not session.get(URL + "headless").cookies


def test_an_empty_payload_lends_a_revisit_nothing_of_its_head(tmp_path):
    archive = Archive()
    lines = {"Location": URL, "Content-Length": "0"}
    moved = archive.writer.create_warc_record(
        URL + "moved", "response", io.BytesIO(), http_headers=archive.head("301 Moved", lines)
    )
    archive.writer.write_record(moved)
    empty = {"WARC-Payload-Digest": moved.rec_headers["WARC-Payload-Digest"]}
    archive.revisit(URL + "unchanged", "identical-payload-digest", empty, "304 Not Modified", {"ETag": '"2"'})
    archive.revisit(URL + "moved-too", "identical-payload-digest", empty, "308 Moved", lines)
    archive.imported(tmp_path)
    statuses = {entry.url: entry.status for entry in entries(tmp_path / "cache")}
    assert statuses == {URL: 200, URL + "moved": 301, URL + "moved-too": 308}


@pytest.mark.parametrize(
    ("fields", "status", "lines"),
    [
        ({"WARC-Refers-To-Target-URI": URL, "WARC-Refers-To-Date": MAY}, None, None),
        ({}, "304 Not Modified", {"ETag": '"1"'}),
    ],
    ids=["date", "etag"],
)
def test_a_not_modified_revisit_makes_the_page_younger(tmp_path, fields, status, lines):
    archive = Archive()
    archive.revisit(URL, "server-not-modified", fields, status, lines)
    assert archive.imported(tmp_path)["imported"] == 2
    [shown] = command("show", URL, f"--cache={tmp_path}/cache")
    assert (shown["status"], shown["checked_at"], shown["size"]) == (200, JUNE, 4)

"""Runs `crawlcache proxy`, from the wheel."""

import json
import os
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit


class Proxy:
    def __init__(self, location, authority, *flags, environment=()):
        command = [sys.executable, "-m", "crawlcache", "proxy", "--listen=127.0.0.1:0", "--output=json"]
        self.process = subprocess.Popen(
            [*command, f"--cache={location}", f"--ca-dir={authority}", *flags],
            stdout=subprocess.PIPE,
            env={**os.environ, **dict(environment)},
        )
        told = json.loads(self.process.stdout.readline())
        self.url, self.certificate, self.key_digest = told["url"], told["certificate"], told["key_digest"]
        self.bundle, self.port = told["bundle"], urlsplit(self.url).port

    def flush(self):
        """A rejection is answered once all before it is committed."""
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", "http://127.0.0.1/none", headers={"Crawlcache-Reject": "1"})
            assert connection.getresponse().status == 204

    def stop(self):
        self.process.terminate()
        self.process.stdout.close()
        assert self.process.wait(10) == 0

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()

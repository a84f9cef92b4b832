"""Runs a Scrapy spider that fetches a list of URLs and parses nothing.

Arguments: a file of URLs, and settings as JSON.
"""

import json
import os
import sys
from pathlib import Path

import scrapy
from scrapy.crawler import CrawlerProcess


class Spider(scrapy.Spider):
    name = "bench"

    def parse(self, response: scrapy.http.Response) -> None:
        pass


if __name__ == "__main__":
    os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""
    quiet = {"LOG_LEVEL": "ERROR", "TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
    process = CrawlerProcess(quiet | json.loads(sys.argv[2]))
    process.crawl(Spider, start_urls=Path(sys.argv[1]).read_text().splitlines())
    process.start()

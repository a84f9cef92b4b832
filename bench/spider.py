"""Runs a Scrapy spider that fetches a list of URLs and parses nothing.

Arguments: a file of URLs, settings as JSON, and optionally a file for the CPU seconds of the crawl itself.
"""

import json
import os
import sys
import time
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
    crawler, times = process.create_crawler(Spider), []
    for signal in (scrapy.signals.spider_opened, scrapy.signals.spider_closed):
        crawler.signals.connect(lambda: times.append(time.process_time()), signal, weak=False)
    process.crawl(crawler, start_urls=Path(sys.argv[1]).read_text().splitlines())
    process.start()
    for path in sys.argv[3:]:
        Path(path).write_text(str(times[1] - times[0]))

"""Runs the spider of `spider.py`, and prints how long the crawl itself took and how many hits it had.

Arguments: a file of URLs, and settings as JSON.
"""

import json
import os
import sys
from pathlib import Path

from scrapy.crawler import CrawlerProcess

from .spider import Spider

if __name__ == "__main__":
    os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""
    quiet = {"LOG_LEVEL": "ERROR", "TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
    process = CrawlerProcess(quiet | json.loads(sys.argv[2]))
    crawler = process.create_crawler(Spider)
    process.crawl(crawler, start_urls=Path(sys.argv[1]).read_text().splitlines())
    process.start()
    stats = crawler.stats.get_stats()
    print(stats["elapsed_time_seconds"], stats.get("crawlcache/hit") or stats.get("httpcache/hit", 0))

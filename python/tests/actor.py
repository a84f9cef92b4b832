"""An Actor, as Apify's template for Scrapy has it. Arguments: the start URL, and the project's settings as JSON."""

import json
import sys

from apify import Actor
from apify.scrapy import apply_apify_settings, run_scrapy_actor
from scrapy import Request, Spider
from scrapy.settings import Settings


class Pages(Spider):
    name = "my_spider.x"

    async def start(self):
        yield Request(sys.argv[1])

    def parse(self, response):
        yield from response.follow_all(css="a")


async def main():
    from scrapy.crawler import AsyncCrawlerRunner

    async with Actor:
        quiet = {"TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
        runner = AsyncCrawlerRunner(apply_apify_settings(settings=Settings(quiet | json.loads(sys.argv[2]))))
        crawler = runner.create_crawler(Pages)
        await runner.crawl(crawler)
        print(json.dumps(crawler.stats.get_stats(), default=str))


if __name__ == "__main__":
    run_scrapy_actor(main())

"""A spider that follows links, as a program. Arguments: the start URL, and settings as JSON."""

import json
import sys

import scrapy
from scrapy.crawler import CrawlerProcess

import crawlcache.scrapy

titles = {}


class Spider(scrapy.Spider):
    name = "links"

    def parse(self, response):
        title = titles[response.url] = response.css("title::text").get()
        if title == "bad" and crawlcache.scrapy.reject(response):
            yield response.request.replace(dont_filter=True)
        links = {link.partition("#")[0] for link in response.css("a::attr(href)").getall()}
        yield from response.follow_all(
            link for link in sorted(links) if link.endswith(".html") and ":" not in link and "/" not in link
        )


if __name__ == "__main__":
    quiet = {"LOG_LEVEL": "WARNING", "TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
    process = CrawlerProcess(quiet | json.loads(sys.argv[2]))
    crawler = process.create_crawler(Spider)
    process.crawl(crawler, start_urls=[sys.argv[1]])
    process.start()
    print(json.dumps({"titles": titles, "stats": crawler.stats.get_stats()}, default=str))

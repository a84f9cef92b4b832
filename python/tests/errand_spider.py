"""A spider that makes given requests one after another. Arguments: those, and settings, as JSON."""

import json
import re
import sys

import scrapy
from scrapy.crawler import CrawlerProcess

errands, bodies = json.loads(sys.argv[1]), []


class Fingerprinter:
    def fingerprint(self, request):
        return request.url.partition("?")[0][-20:].encode()


class Spider(scrapy.Spider):
    name = "my_shop"

    async def start(self):
        for request in self.start_requests():
            yield request

    def start_requests(self):
        yield self.next_request("")

    def next_request(self, page):
        errand = errands[len(bodies)]
        errand = {"url": errand} if isinstance(errand, str) else errand
        if token := re.search('value="(.*?)"', page):
            errand["body"] = errand.get("body", "").replace("CSRF", token[1])
        return scrapy.Request(**errand, dont_filter=True)

    def parse(self, response):
        bodies.append(response.body.decode("latin-1"))
        if len(bodies) < len(errands):
            yield self.next_request(bodies[-1])


if __name__ == "__main__":
    quiet = {"LOG_LEVEL": "WARNING", "TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
    plain = {"HTTPERROR_ALLOW_ALL": True, "RETRY_ENABLED": False}
    process = CrawlerProcess(quiet | plain | json.loads(sys.argv[2]))
    process.crawl(Spider)
    process.start()
    print(json.dumps(bodies))

"""Apify's key-value stores, written from the specification of its API, version 2."""

import bisect
import json
import re
import secrets
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from .service import HOST, Service

TOKEN = "apify_api_hunter2"
LARGEST_RECORD = 9_437_184
LONGEST_PAGE = 1000
DATE = "2026-01-01T00:00:00.000Z"
ROUTE = re.compile(r"/v2/key-value-stores(?:/([^/]+)(?:/(keys|records)(?:/([^/]+))?)?)?")
NAME = re.compile(r"(?!-)[a-zA-Z0-9-]{1,63}(?<!-)")
KEY = re.compile(r"[a-zA-Z0-9!\-_.'()]{1,256}")


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Store:
    name: str
    id: str = field(default_factory=lambda: secrets.token_hex(9)[:17])
    records: dict[str, Reply] = field(default_factory=dict)


def as_json(status: int, value: object) -> Reply:
    return Reply(status, json.dumps(value).encode(), {"Content-Type": "application/json"})


def error(status: int, kind: str) -> Reply:
    return as_json(status, {"error": {"type": kind, "message": kind.replace("-", " ")}})


class Apify(Service):
    def __init__(self) -> None:
        super().__init__()
        self.stores: dict[str, Store] = {}
        self.lock = threading.Lock()
        self.signed: dict[str, Reply] = {}
        # Larger records are served by a redirect. Apify does not say from which size it does that.
        self.largest_direct = 60_000
        # Calls a second for the records of one store. Apify's is 200.
        self.rate_limit: int | None = None
        # The next calls get these statuses.
        self.failures: list[int] = []
        self.calls: Counter[tuple[str, int]] = Counter()
        self.statuses: Counter[int] = Counter()

    def launch(self) -> None:
        service = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True
            wbufsize = -1

            def answer(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                with service.lock:
                    reply = service.answer(self.command, self.path, headers, body)
                    service.statuses[reply.status] += 1
                self.send_response_only(reply.status)
                for name, value in (reply.headers | {"Content-Length": str(len(reply.body))}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else reply.body)

            do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

        class Server(ThreadingHTTPServer):
            request_queue_size = 512

            def handle_error(self, *_: object) -> None:
                """Clients hang up in these tests."""

        def listen() -> int:
            server = self.cleanup.enter_context(Server((HOST, 0), Handler))
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            self.cleanup.callback(server.shutdown)
            return server.server_address[1]

        self.port, self.storage_port = listen(), listen()

    def access(self, name: str, port: int | None = None) -> tuple[str, dict[str, str]]:
        base = f"http://{HOST}:{port or self.port}"
        urls = {"APIFY_API_BASE_URL": base, "APIFY_API_PUBLIC_BASE_URL": base}
        return f"apify://{name}", {"APIFY_IS_AT_HOME": "1", "APIFY_TOKEN": TOKEN, **urls}

    def answer(self, method: str, target: str, headers: dict[str, str], body: bytes) -> Reply:
        url = urlsplit(target)
        query = dict(parse_qsl(url.query))
        if url.path == "/signed":
            # As S3 does, it refuses a request that is authorised in two ways.
            return Reply(400) if "authorization" in headers else self.signed.pop(url.query, Reply(403))
        if self.failures:
            return error(self.failures.pop(0), "scripted-failure")
        if headers.get("authorization") != f"Bearer {TOKEN}":
            return error(401, "user-or-token-not-found")
        if not (route := ROUTE.fullmatch(url.path)):
            return error(404, "page-not-found")
        store_id, part, key = route.groups()
        if store_id is None:
            return (
                self.create(query.get("name", "")) if method == "POST" else error(405, "method-not-allowed")
            )
        names = (each for each in self.stores.values() if store_id in (each.id, f"user~{each.name}"))
        if (store := next(names, None)) is None:
            return error(404, "record-not-found")
        if part == "keys":
            return self.list_keys(store, query)
        if key is not None:
            return self.use_record(store, method, unquote(key), headers, body)
        if method == "DELETE":
            del self.stores[store.name]
            return Reply(204)
        return self.describe(200, store)

    def create(self, name: str) -> Reply:
        if not NAME.fullmatch(name):
            return error(400, "invalid-parameter")
        return self.describe(200 if name in self.stores else 201, self.stores.setdefault(name, Store(name)))

    def describe(self, status: int, store: Store) -> Reply:
        dates = dict.fromkeys(["createdAt", "modifiedAt", "accessedAt"], DATE)
        return as_json(status, {"data": {"id": store.id, "name": store.name, **dates}})

    def list_keys(self, store: Store, query: dict[str, str]) -> Reply:
        limit, start = int(query.get("limit", LONGEST_PAGE)), query.get("exclusiveStartKey")
        if not 0 < limit <= LONGEST_PAGE:
            return error(400, "invalid-parameter")
        keys = sorted(key for key in store.records if key.startswith(query.get("prefix", "")))
        keys = keys[bisect.bisect(keys, start or "") :]
        base = f"http://{HOST}:{self.port}/v2/key-value-stores/{store.id}/records"
        items = [
            {"key": key, "size": len(store.records[key].body), "recordPublicUrl": f"{base}/{key}"}
            for key in keys[:limit]
        ]
        page = {"items": items, "count": len(items), "limit": limit, "exclusiveStartKey": start}
        last = keys[limit - 1] if len(keys) > limit else None
        return as_json(200, {"data": page | {"isTruncated": bool(last), "nextExclusiveStartKey": last}})

    def use_record(self, store: Store, method: str, key: str, headers: dict[str, str], body: bytes) -> Reply:
        second = (store.id, int(time.monotonic()))
        self.calls[second] += 1
        if self.rate_limit is not None and self.calls[second] > self.rate_limit:
            return error(429, "rate-limit-exceeded")
        if not KEY.fullmatch(key):
            return error(400, "invalid-record-key")
        if method == "PUT":
            if len(body) > LARGEST_RECORD:
                return error(413, "request-too-large")
            kept = {name: headers[name] for name in ["content-type", "content-encoding"] if name in headers}
            store.records[key] = Reply(200, body, kept)
            return as_json(201, {})
        if method == "DELETE":
            store.records.pop(key, None)
            return Reply(204)
        if (record := store.records.get(key)) is None:
            return error(404, "record-not-found")
        if method == "GET" and len(record.body) > self.largest_direct:
            self.signed[signature := secrets.token_hex()] = record
            return Reply(302, headers={"Location": f"http://{HOST}:{self.storage_port}/signed?{signature}"})
        return record

    def fail_next(self, *statuses: int) -> None:
        self.failures += statuses

    def limit_rate(self, calls: int | None) -> None:
        self.rate_limit = calls

    def count(self, status: int) -> int:
        return self.statuses[status]

    def keys(self, name: str) -> list[str]:
        return sorted(self.stores[name].records)

    def put(self, name: str, key: str, text: str) -> None:
        self.stores[name].records[key] = Reply(200, text.encode(), {"content-type": "application/json"})

    def drop(self, name: str) -> None:
        del self.stores[name]

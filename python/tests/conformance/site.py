"""The origin, which answers as each step says."""

import asyncio
import time
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass

from .messages import Lines, head_bytes, read_head, resolve


@dataclass
class Logged:
    number: int
    method: str
    headers: Lines
    checked: Lines


class Site:
    def __init__(self):
        self.steps = {}
        self.log = defaultdict(list)
        self.sent = defaultdict(Lines)

    async def serve(self, reader, writer):
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            while await self.answer(reader, writer):
                await writer.drain()

    async def answer(self, reader, writer):
        """Returns whether the connection stays open."""
        (method, target, _), asked = await read_head(reader)
        await reader.readexactly(int(asked.get("content-length") or 0))
        token = target.split("/")[2][:36]
        log = self.log[token]
        number = int(asked.get("req-num") or len(log) + 1)
        step = self.steps[token][number - 1]
        await asyncio.sleep(step.get("response_pause", 0))
        for status, *lines in step.get("interim_responses", []):
            writer.write(head_bytes(f"HTTP/1.1 {status} Interim", lines[0] if lines else []))

        status, phrase = step.get("response_status", [200, "OK"])
        if step.get("expected_type", "").endswith("validated"):
            earlier = self.sent.get((token, number - 1)) or Lines(
                line[:2]
                for line in self.steps[token][number - 2].get("response_headers", [])
                if isinstance(line[1], str)
            )
            pairs = [("if-none-match", "etag"), ("if-modified-since", "last-modified")]
            matches = any(asked.get(one) and asked.get(one) == earlier.get(two) for one, two in pairs)
            status, phrase = (304, "Not Modified") if matches else (999, "Not Conditional")

        now = int(time.time() * 1000)
        given = [
            (name, resolve(name, value, step, now, target), *rest)
            for name, value, *rest in step.get("response_headers", [])
        ]
        log.append(Logged(number, method, asked, Lines(line[:2] for line in given if line[2:] != (False,))))
        lines = self.sent[token, number] = Lines(
            [
                ("Server-Base-Url", target),
                ("Server-Request-Count", str(len(log))),
                ("Client-Request-Count", str(number)),
                ("Server-Now", str(now)),
                ("Request-Numbers", " ".join(str(each.number) for each in log)),
                *(line[:2] for line in given),
            ]
        )
        if step.get("disconnect"):
            return False
        body = (token if step.get("response_body") is None else step["response_body"]).encode()
        is_framed_by_step = (
            lines.get("content-length") is not None or lines.get("transfer-encoding") is not None
        )
        usual = {"Content-Type": "text/plain", "Date": resolve("date", 0, step, now, target)}
        if not is_framed_by_step and status not in (204, 304):
            usual["Content-Length"] = str(len(body))
        lines += [line for line in usual.items() if lines.get(line[0]) is None]
        writer.write(head_bytes(f"HTTP/1.1 {status} {phrase}", lines))
        writer.write(b"" if method == "HEAD" or status in (204, 304) else body)
        return lines.get("transfer-encoding") is None

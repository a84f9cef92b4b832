"""The client, and the scores."""

import asyncio
import uuid
from contextlib import closing
from dataclasses import dataclass

from .checks import check_log, check_reply
from .messages import Lines, head_bytes, read_head, resolve
from .site import Site


@dataclass
class Reply:
    status: int
    headers: Lines
    interim: list
    body: str


async def read_reply(reader, method):
    interim = []
    while True:
        (_, status, *_), lines = await read_head(reader)
        if (status := int(status)) >= 200:
            break
        interim.append((status, lines))
    body = b""
    if method == "HEAD" or status in (204, 304):
        pass
    elif lines.get("transfer-encoding") == "chunked":
        while chunk := (await reader.readexactly(int(await reader.readline(), 16) + 2))[:-2]:
            body += chunk
    else:
        body = await reader.readexactly(int(lines.get("content-length")))
    return Reply(status, lines, interim, body.decode())


async def ask(proxy_port, url, step, lines):
    method, body = step.get("request_method", "GET"), step.get("request_body", "").encode()
    url += f"/{step['filename']}" if "filename" in step else ""
    url += f"?{step['query_arg']}" if "query_arg" in step else ""
    joined = {name.lower(): lines.get(name) for name, _ in lines}
    if body:
        joined["content-length"] = len(body)
    reader, writer = await asyncio.open_connection("127.0.0.1", proxy_port)
    with closing(writer):
        writer.write(head_bytes(f"{method} {url} HTTP/1.1", joined.items()) + body)
        return await read_reply(reader, method)


async def run_test(test, site, host, proxy_port, is_shared):
    token, replies = str(uuid.uuid4()), []
    steps = site.steps[token] = test["requests"]
    for number, step in enumerate(steps, 1):
        lines = Lines([("Host", host), ("Req-Num", str(number)), ("Test-ID", test["id"])])
        if is_shared:
            lines += [("Pragma", "foo"), ("Cache-Control", "nothing-to-see-here")]
        now = replies[-1].headers.get("server-now") if step.get("magic_ims") else 0
        lines += [
            (name, resolve(name, value, step, now, "").strip())
            for name, value in step.get("request_headers", [])
        ]
        if step.get("cache") == "no-cache":
            lines.append(("Cache-Control", "max-age=0"))
        replies.append(
            await asyncio.wait_for(ask(proxy_port, f"http://{host}/test/{token}", step, lines), 10)
        )
        check_reply(step, number, token, replies[-1])
        await asyncio.sleep(3 if step.get("pause_after") else 0)
    check_log(steps, replies, site.log[token])


async def run_suite(groups, proxy_port, is_shared):
    """For each kind of test, the ids of those that apply, each with why it failed or `None`."""
    tests = {test["id"]: test for group in groups for test in group["tests"]}
    site, at_once = Site(), asyncio.Semaphore(100)
    server = await asyncio.start_server(site.serve, "127.0.0.1", 0, backlog=1024)
    host = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"

    async def run(test):
        async with at_once:
            return await run_test(test, site, host, proxy_port, is_shared)

    with closing(server):
        errors = dict(
            zip(tests, await asyncio.gather(*map(run, tests.values()), return_exceptions=True), strict=True)
        )

    def failure(name):
        failed = [each for each in tests[name].get("depends_on", []) if failure(each)]
        return repr(errors[name]) if errors[name] else f"needs {failed}" if failed else None

    results = {"required": {}, "optimal": {}, "check": {}}
    for name, test in tests.items():
        if not (test.get("cdn_only") or test.get("browser_only" if is_shared else "browser_skip")):
            results[test.get("kind", "required")][name] = failure(name)
    return results

"""The proxy beside nginx, Squid and mitmproxy, and under load."""

import os
import re
import resource
import ssl
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from http.client import HTTPSConnection
from pathlib import Path

from .measure import CRAWLCACHE, ROOT, beside, print_table
from .sites import POSTGRESQL, PYTHON, Site, free_port, nginx, serve, wait_for_port

MITMDUMP = str(ROOT / "target/bench/mitmproxy/bin/mitmdump")
WARM_UP = 10  # Requests for each page.
Server = tuple[int, int]  # Its process id and port.

# Asks for each URL of a file in turn, as a client of a proxy does.
WRK_SCRIPT = """
local requests, turn = {}, 0
function init(arguments)
    for url in io.lines(arguments[1]) do
        local headers = {["Host"] = url:match("//([^/]+)"), ["Accept-Encoding"] = "gzip"}
        requests[#requests + 1] = wrk.format("GET", url, headers)
    end
end
function request() turn = turn % #requests + 1; return requests[turn] end
"""


@contextmanager
def running(command: Sequence[str], port: int) -> Iterator[Server]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for_port(port)
            yield process.pid, port
        finally:
            process.terminate()


@contextmanager
def crawlcache_proxy(home: Path, *more_flags: str) -> Iterator[Server]:
    port = free_port()
    flags = [
        f"--listen={port}",
        f"--cache={home}/{port}",
        f"--ca-dir={home}",
        "--workers=1",
        "--accept-invalid-certs",
    ]
    with running([CRAWLCACHE, "proxy", *flags, *more_flags], port) as server:
        yield server


@contextmanager
def nginx_cache(home: Path, origin: str) -> Iterator[Server]:
    port = free_port()
    with nginx(
        f"""proxy_cache_path {home}/nginx{port} keys_zone=pages:10m; open_file_cache max=10000; sendfile off;
        server {{ listen 127.0.0.1:{port};
            location / {{ proxy_pass {origin}; proxy_cache pages; proxy_http_version 1.1;
                proxy_set_header Host $host; proxy_cache_key $host$request_uri; }} }}""",
        port,
    ) as process:
        yield process, port


@contextmanager
def fixed_reply() -> Iterator[Server]:
    """The floor: 4 kB that need no look-up."""
    port = free_port()
    with nginx(f"server {{ listen 127.0.0.1:{port}; return 200 {'x' * 4000}; }}", port) as process:
        yield process, port


@contextmanager
def squid(home: Path) -> Iterator[Server]:
    port = free_port()
    settings = f"""http_port 127.0.0.1:{port}; http_access allow all; access_log none; cache_log /dev/null
        pid_filename none; cache_mem 256 MB; maximum_object_size_in_memory 4 MB; pinger_enable off
        shutdown_lifetime 0 seconds"""
    (home / "squid.conf").write_text("\n".join(line.strip() for line in re.split("[;\n]", settings)))
    with running(["/usr/sbin/squid", "-N", "-f", f"{home}/squid.conf"], port) as server:
        yield server


def cpu_seconds(process: int) -> float:
    return (
        sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{process}/task").glob("*/schedstat"))
        / 1e9
    )


def microseconds_each(server: Server, load: Callable[[int], int], rounds: int = 3) -> float:
    """The server's CPU for each request of `load`, in the best round."""

    def once() -> float:
        before = cpu_seconds(server[0])
        count = load(server[1])
        return (cpu_seconds(server[0]) - before) / count * 1e6

    return min(once() for _ in range(rounds))


def wrk(home: Path, port: int, connections: int = 16, seconds: int = 2) -> int:
    flags = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s", f"-s{home}/urls.lua"]
    report = subprocess.check_output(
        ["wrk", *flags, f"http://127.0.0.1:{port}", "--", f"{home}/urls"], text=True
    )
    if "Non-2xx" in report or "errors" in report:
        raise RuntimeError(report)
    return int(report.split(" requests in")[0].split()[-1])


def warm_hits(
    home: Path, proxies: Sequence[AbstractContextManager[Server]], pages: int, log: Path | None = None
) -> list[float]:
    """They take turns. `log` is the origin's, which shows whether every request was a hit."""
    with ExitStack() as stack:
        servers = [stack.enter_context(proxy) for proxy in proxies]
        for _, port in servers:
            warmed = 0
            while warmed < WARM_UP * pages:
                warmed += wrk(home, port)
            wrk(home, port)
        logged = log and log.stat().st_size
        rounds = [[microseconds_each(each, partial(wrk, home), 1) for each in servers] for _ in range(5)]
        assert logged == (log and log.stat().st_size), "not every request was a hit"
    return [min(costs) for costs in zip(*rounds, strict=True)]


def plain_hits(home: Path, site: Site) -> list[str]:
    log = home / f"{site.name}.log"
    with serve(site.root, log) as origin:
        (home / "urls").write_text("".join(f"{origin}{page}\n" for page in site.pages()))
        proxies = [crawlcache_proxy(home), nginx_cache(home, origin), squid(home), fixed_reply()]
        costs = warm_hits(home, proxies, len(site.pages()), log)
    ours, *peers = costs
    return [site.name, f"{ours:.1f}", *(beside(ours, peer, 1) for peer in peers)]


def secure_hits(home: Path, site: Site) -> list[str]:
    port, pages = free_port(), site.pages()[:300]
    key = ["-newkey", "rsa:2048", "-nodes", "-keyout", f"{home}/site.key", "-out", f"{home}/site.pem"]
    subprocess.run(
        ["openssl", "req", "-x509", *key, "-subj", "/CN=localhost"], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE

    def load(proxy_port: int) -> int:
        client = HTTPSConnection("127.0.0.1", proxy_port, context=context)
        client.set_tunnel("127.0.0.1", port)
        for page in pages:
            client.request("GET", f"/{page}", headers={"Accept-Encoding": "gzip"})
            reply = client.getresponse()
            assert reply.read() and reply.status == 200
        client.close()
        return len(pages)

    def mitmproxy(*flags: str) -> tuple[list[str], int]:
        own = free_port()
        usual = ["-q", "-k", "--listen-host=127.0.0.1", f"-p{own}", f"--set=confdir={home}/mitmproxy"]
        return [MITMDUMP, *usual, *flags], own

    config = f"""gzip on; gzip_comp_level 6; server {{ listen 127.0.0.1:{port} ssl; root {site.root};
        ssl_certificate {home}/site.pem; ssl_certificate_key {home}/site.key; }}"""
    with crawlcache_proxy(home) as ours:
        with nginx(config, port), running(*mitmproxy(f"-w{home}/flows")) as recorder:
            load(recorder[1])
            load(ours[1])
        # After a pause each page is checked against the store.
        checked = microseconds_each(ours, lambda port: time.sleep(1) or load(port))
        from_memory = microseconds_each(ours, load, 3 * WARM_UP)
    replay = [f"-S{home}/flows", "--set=server_replay_reuse=true", "--set=connection_strategy=lazy"]
    with running(*mitmproxy(*replay)) as peer:
        theirs = microseconds_each(peer, load)
    return [
        site.name,
        f"{theirs:.0f}",
        *(f"{each:.1f} ({theirs / each:.1f}×)" for each in (checked, from_memory)),
    ]


def under_load(home: Path) -> list[list[str]]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    (home / "large").mkdir()
    with (home / "large/file").open("wb") as file:
        file.truncate(2_000_000_000)
    os.symlink(home / "large/file", home / "large/file.html")

    def peak(server: Server) -> str:
        kibibytes = Path(f"/proc/{server[0]}/status").read_text().split("VmHWM:")[1].split()[0]
        return f"{int(kibibytes) * 1024 / 1e6:.0f}"

    rows = []
    with serve(POSTGRESQL.root) as origin, crawlcache_proxy(home) as server:
        (home / "urls").write_text("".join(f"{origin}{page}\n" for page in POSTGRESQL.pages()))
        wrk(home, server[1])
        rows.append([f"1,000 connections, {wrk(home, server[1], 1000, 3):,} requests", peak(server)])
    # nginx sends a page that it has filtered without its length.
    for name, path in [("with its length", "file"), ("of unknown length", "file.html")]:
        port = free_port()
        config = f"server {{ listen 127.0.0.1:{port}; root {home}/large; ssi on; }}"
        with nginx(config, port), crawlcache_proxy(home) as server:
            fetch = [
                "curl",
                "-fsS",
                "-o/dev/null",
                "-w%{size_download}",
                "--noproxy",
                "",
                f"-x127.0.0.1:{server[1]}",
            ]
            assert subprocess.check_output([*fetch, f"http://127.0.0.1:{port}/{path}"]) == b"2000000000"
            rows.append([f"A 2 GB download {name}", peak(server)])
    return rows


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        # Squid gives up root before it reads its settings again.
        home.chmod(0o755)
        (home / "urls.lua").write_text(WRK_SCRIPT)
        sites = [POSTGRESQL, PYTHON]
        columns = ["Site", "crawlcache", "nginx", "Squid", "A fixed string from nginx"]
        print_table("Proxy: CPU µs a hit", columns, [plain_hits(home, site) for site in sites])
        columns = ["Site", "mitmproxy", "crawlcache, checked", "from memory"]
        print_table("Proxy: CPU µs an HTTPS hit", columns, [secure_hits(home, site) for site in sites])
        print_table("Proxy: peak memory, MB", ["Load", "crawlcache"], under_load(home))

"""Real sites, served by nginx on loopback."""

import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Site:
    name: str
    root: Path
    start: str = ""

    def pages(self) -> list[str]:
        return sorted(str(path.relative_to(self.root)) for path in self.root.rglob("*.html"))


POSTGRESQL = Site("PostgreSQL", Path("/usr/share/doc/postgresql-doc-15/html"))
PYTHON = Site("Python", Path("/usr/share/doc/python3.11/html"))
CPPREFERENCE = Site("cppreference", Path("/usr/share/cppreference/doc/html"), "en/index.html")
OPENJDK = Site("OpenJDK", Path("/usr/share/doc/openjdk-17-jre-headless/api"))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_for_port(port: int) -> None:
    for _ in range(500):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.02)
    raise TimeoutError(f"nothing listens on port {port}")


@contextmanager
def nginx(config: str, port: int) -> Iterator[int]:
    """Runs one worker with these lines in its `http` block. Yields its process id."""
    temp_paths = " ".join(
        f"{name}_temp_path .;" for name in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    )
    with tempfile.TemporaryDirectory() as home:
        Path(home, "nginx.conf").write_text(f"""
            daemon off; master_process off; pid pid; events {{}}
            http {{
                include /etc/nginx/mime.types; access_log off; log_not_found off; keepalive_requests 1000000;
                {temp_paths} {config}
            }}""")
        command = ["/usr/sbin/nginx", "-e", "/dev/null", "-p", home, "-c", "nginx.conf"]
        with subprocess.Popen(command) as process:
            try:
                wait_for_port(port)
                yield process.pid
            finally:
                process.terminate()


@contextmanager
def serve(root: Path, access_log: Path | None = None, charset: str = "off") -> Iterator[str]:
    """Serves a folder with gzip 6, ETags and max-age. Yields its URL."""
    port = free_port()
    server = f"listen 127.0.0.1:{port}; root {root}; charset {charset}; access_log {access_log or 'off'};"
    with nginx(f"gzip on; gzip_comp_level 6; expires 1h; server {{ {server} }}", port):
        yield f"http://127.0.0.1:{port}/"

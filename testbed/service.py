"""What every server has in common."""

import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

HOST = "127.0.0.1"


class Service:
    """A server that runs inside a `with` block."""

    def __init__(self) -> None:
        self.port = 0
        self.cleanup = ExitStack()
        self.home = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()))

    def launch(self) -> None:
        raise NotImplementedError

    def access(self, name: str, port: int | None = None) -> tuple[str, dict[str, str]]:
        """The location of the cache called `name`, and its environment. `port` may be a relay's."""
        raise NotImplementedError

    def spawn(self, command: Sequence[str]) -> subprocess.Popen[bytes]:
        with (self.home / "log").open("ab") as log:
            process = subprocess.Popen(
                command, cwd=self.home, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self.cleanup.callback(process.wait)
        self.cleanup.callback(process.kill)
        return process

    def wait_until(self, is_ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + 30
        while not is_ready():
            if time.monotonic() > deadline:
                raise TimeoutError((self.home / "log").read_text()[-3000:])
            time.sleep(0.01)

    def __enter__(self) -> Self:
        with self.cleanup:
            self.launch()
            self.cleanup = self.cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0

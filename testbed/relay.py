"""The network between a client and a server: it counts round trips, and can be slow, hang or refuse."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Literal, Self

from .service import HOST, free_port

State = Literal["up", "hanging", "refusing"]


class Relay:
    def __init__(self, target: int, delay: float = 0) -> None:
        self.port, self.target = free_port(), target
        self.delay = delay
        self.state: State = "up"
        # Awaited, on the relay's own loop, before each piece of a reply goes on.
        self.before_reply: Callable[[], Awaitable[object]] | None = None
        self.round_trips = 0
        self.bytes = 0
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.server: asyncio.Server | None = None
        self.tasks: set[asyncio.Task[None]] = set()

    def __enter__(self) -> Self:
        self.thread.start()
        self.set_state("up")
        return self

    def __exit__(self, *_: object) -> None:
        self.set_state("refusing")
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()

    def set_state(self, state: State) -> None:
        asyncio.run_coroutine_threadsafe(self.enter(state), self.loop).result()

    def set_delay(self, seconds: float) -> None:
        self.delay = seconds

    def take_round_trips(self) -> int:
        taken, self.round_trips = self.round_trips, 0
        return taken

    async def enter(self, state: State) -> None:
        self.state = state
        if state == "refusing" and self.server:
            self.server.close()
            self.server = None
            for task in self.tasks:
                task.cancel()
            await asyncio.gather(*self.tasks, return_exceptions=True)
        elif state != "refusing" and not self.server:
            self.server = await asyncio.start_server(self.accept, HOST, self.port, backlog=512)

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = self.loop.create_task(self.carry(reader, writer))
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)

    async def carry(self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        is_answered, due = True, 0.0

        async def pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            nonlocal is_answered, due
            with suppress(OSError):
                while data := await reader.read(1 << 20):
                    if writer is not to_client and is_answered:
                        self.round_trips += 1
                        due = time.monotonic() + self.delay
                    is_answered = writer is to_client
                    self.bytes += len(data)
                    if is_answered and due > time.monotonic():
                        await asyncio.sleep(due - time.monotonic())
                    if is_answered and self.before_reply:
                        await self.before_reply()
                    if self.state == "up":
                        writer.write(data)
            writer.close()

        writers = [to_client]
        try:
            with suppress(OSError):
                from_server, to_server = await asyncio.open_connection(HOST, self.target)
                writers.append(to_server)
                await asyncio.gather(pump(from_client, to_server), pump(from_server, to_client))
        finally:
            for writer in writers:
                writer.close()

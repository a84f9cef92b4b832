"""What the client and the origin of a run have in common."""

import time


class Lines(list):
    """Header lines. Those of one name read as one."""

    def get(self, name):
        values = [value for each, value in self if each.lower() == name.lower()]
        return ", ".join(values) if values else None


async def read_head(reader):
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split("\r\n")[:-2]
    return first.split(" ", 2), Lines(
        (name, value.strip()) for name, _, value in (line.partition(":") for line in lines)
    )


def head_bytes(first, lines):
    return "".join([first, *(f"\r\n{name}: {value}" for name, value in lines), "\r\n\r\n"]).encode("latin-1")


def resolve(name, value, step, now, base):
    """Spells out a relative date or location. `now` is in milliseconds."""
    name = name.lower()
    if isinstance(value, int) and name in {
        "date",
        "expires",
        "last-modified",
        "if-modified-since",
        "if-unmodified-since",
    }:
        form = "%A, %d-%b-%y" if name in step.get("rfc850date", []) else "%a, %d %b %Y"
        return time.strftime(f"{form} %H:%M:%S GMT", time.gmtime(int(now) / 1000 + value))
    if step.get("magic_locations") and name in {"location", "content-location"}:
        return f"{base}/{value}" if value else base
    return str(value)

"""The cache for Playwright: `attach` shares requests, and `snapshot` keeps rendered pages."""

from .._native import Snapshot
from .routing import attach
from .snapshots import snapshot, snapshot_async

__all__ = ["Snapshot", "attach", "snapshot", "snapshot_async"]

"""Programs that use a cache from a process of their own."""

import subprocess
import sys
import textwrap


def start(folder, origin, source, under=(), **options):
    """`source` has `crawlcache`, the cache's `FOLDER` and the site's `BASE`."""
    script = folder.with_name(f"program{abs(hash(source))}.py")
    script.write_text(
        f"import crawlcache\nFOLDER, BASE = {str(folder)!r}, {origin()!r}\n{textwrap.dedent(source)}"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*under, sys.executable, script], **pipes | options)


def finish(process):
    """Its output and its warnings, once it has ended well."""
    output, warnings = process.communicate(timeout=60)
    assert process.returncode == 0, warnings
    return output, warnings

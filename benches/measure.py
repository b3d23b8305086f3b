"""Runs a command, and prints what it and its children used, as JSON.

Peak memory cannot read lower than this script's own, about 9 MiB.
"""

import json
import os
import subprocess
import sys
import time


def duration(seconds: float | None) -> dict[str, int] | None:
    """In the form that Rust's `Duration` is read from."""
    return None if seconds is None else {"secs": int(seconds), "nanos": int(seconds % 1 * 1e9)}


def main() -> int:
    start, applied = time.perf_counter(), None
    child = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True)
    for line in child.stdout or []:
        if line.startswith("PATCH "):
            applied = time.perf_counter() - start
        if "BENCH_TRACE" in os.environ:
            print(f"{(time.perf_counter() - start) * 1000:8.1f} {line}", end="", file=sys.stderr)
    _, status, used = os.wait4(child.pid, 0)
    usage = {
        "wall": duration(time.perf_counter() - start),
        "cpu": duration(used.ru_utime + used.ru_stime),
        "peak_kib": used.ru_maxrss,
        "applied": duration(applied),
    }
    print(json.dumps(usage))
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(main())

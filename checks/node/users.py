"""Which of the machine's user and group ids the node has."""

import os
import pwd
import shutil
from pathlib import Path

from .process import NodeError, run

SUBORDINATE_IDS = 65536
# The user of Canonical's images, which is beyond that range.
ROCK_ID = 584792
# A map of all 2**32 ids would not look like a user namespace to the kubelet.
ROOTS_IDS = 2**31


def require_ids() -> None:
    """With one id alone, runc cannot even mount a pod's /dev/pts."""
    if os.getuid() != 0:
        first_subordinate("uid")
        first_subordinate("gid")


def map_ids(pid: int) -> None:
    for kind, own in (("uid", os.getuid()), ("gid", os.getgid())):
        if os.getuid() == 0:
            Path(f"/proc/{pid}/{kind}_map").write_text(f"0 0 {ROOTS_IDS}")
        else:
            first, count = first_subordinate(kind), SUBORDINATE_IDS - 1
            # Each is an id inside, an id outside and a count.
            root, others, rock = (0, own, 1), (1, first, count), (ROCK_ID, first + count, 1)
            run(f"new{kind}map", pid, *root, *others, *rock)


def first_subordinate(kind: str) -> int:
    table, user = Path(f"/etc/sub{kind}"), pwd.getpwuid(os.getuid()).pw_name
    for row in table.read_text().split() if table.exists() else ():
        name, first, count = row.split(":")
        if name == user and int(count) >= SUBORDINATE_IDS and shutil.which(f"new{kind}map"):
            return int(first)
    raise NodeError(
        f"{user} needs {SUBORDINATE_IDS} ids in {table}, and new{kind}map from the package uidmap"
    )

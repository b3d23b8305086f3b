"""Runs a real one-node Kubernetes, with no link to any other network.

    ctl install                  unpack its packages into the cache
    ctl up [FOLDER...]           start it; it sees each FOLDER at the same path, read-only
    ctl run COMMAND...           run a command inside, with kubectl, ctr and KUBECONFIG at hand
    ctl import ARCHIVE [NAME]    import an OCI archive, under NAME too
    ctl image NAME [FOLDER] [-- ENTRYPOINT...]    import an image of busybox and that folder's files
    ctl down                     stop it, and delete all that it wrote

Give every image a full name, and a tag other than `latest`, or the kubelet tries to pull it.
Logs are in its /var/log. NODE_STATE, NODE_TOOLS and KUBEBUILDER_ASSETS move its three folders.
"""

import os
import sys
from pathlib import Path

from . import control, images, packages
from .process import NodeError
from .state import State


def main(arguments: list[str]) -> None:
    state = State.by_hand()
    match arguments:
        case ["install"]:
            packages.install()
        case ["up", *folders]:
            control.up(state, [Path(folder) for folder in folders])
            print(state.log.read_text(), end="")
        case ["run", *command] if command:
            os.execvp("nsenter", [*control.inside(state), *command])
        case ["import", archive]:
            control.load(state, Path(archive).read_bytes())
        case ["import", archive, name]:
            control.load(state, Path(archive).read_bytes(), f"--index-name={name}")
        case ["image", name]:
            control.load(state, images.archive(name, []))
        case ["image", name, "--", *entrypoint]:
            control.load(state, images.archive(name, entrypoint))
        case ["image", name, folder]:
            control.load(state, images.archive(name, [], files_in(Path(folder))))
        case ["image", name, folder, "--", *entrypoint]:
            control.load(state, images.archive(name, entrypoint, files_in(Path(folder))))
        case ["down"]:
            control.down(state)
        case _:
            sys.exit(__doc__)


def files_in(folder: Path) -> dict[str, bytes]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except NodeError as error:
        sys.exit(f"node: {error}")

"""Installs conda-forge packages without conda. Arguments: prefix, then package specs."""

import asyncio
import sys

import rattler  # type: ignore[import-not-found]


async def main(prefix: str, *specs: str) -> None:
    host = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=host)
    await rattler.install(records, prefix, show_progress=False)


asyncio.run(main(*sys.argv[1:]))

"""Create a conda environment with py-rattler, where no conda client is installed.

Usage: create_env.py ENVIRONMENT_YML PREFIX
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler
import yaml


async def create(description: Path, prefix: Path) -> None:
    wanted = yaml.safe_load(description.read_text())
    records = await rattler.solve(
        wanted["channels"],
        wanted["dependencies"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2])))
    # rattler's worker threads can crash while the interpreter shuts down.
    os._exit(0)

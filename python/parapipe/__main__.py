"""The `parapipe` command of an installed package."""

import os
import sys
from pathlib import Path


def main() -> None:
    os.execv(Path(__file__).parent / "bin" / "parapipe", ["parapipe", *sys.argv[1:]])


if __name__ == "__main__":
    main()

"""Run every formatter and linter on the checkout. Any warning is a failure."""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Only the cross build compiles these, so `./dev test-arm` has them checked.
ARM_ONLY = "src/backends/acl/module/"
# The files of a release must stay as they are, byte for byte.
FROZEN = "tests/released/"


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def tracked(*patterns: str) -> list[str]:
    listed = output_of("git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns)
    names = [name for name in listed.splitlines() if not name.startswith(FROZEN)]
    return [name for name in names if Path(name).exists()]


def passes(*command: str) -> bool:
    print(f"lint: {command[0]}", flush=True)
    return subprocess.run(command, check=False).returncode == 0


@cache
def digest(path: Path) -> bytes:
    """The same in every checkout, although generated files hold its path."""
    return hashlib.sha256(path.read_bytes().replace(bytes(ROOT), b"")).digest()


def own_inputs(build: Path) -> dict[Path, list[Path]]:
    """For each translation unit, the files of this checkout that it read, generated ones too."""
    inputs = {}
    for record in output_of("ninja", "-C", str(build), "-t", "deps").split("\n\n"):
        paths = [(build / line.strip()).resolve() for line in record.splitlines()[1:]]
        if paths:
            inputs[paths[0]] = [path for path in paths if path.is_relative_to(ROOT)]
    return inputs


def clang_tidy(builds: list[Path], passed: Path, flags: list[str], for_arm: bool) -> bool:
    """Check each translation unit, unless it has passed before with the same text and flags.

    The build compiles a folder's sources as one unit, and checking them so is as much quicker.
    """
    print("lint: clang-tidy", flush=True)
    passed.mkdir(parents=True, exist_ok=True)
    inputs: dict[Path, list[Path]] = {}
    commands: dict[Path, str] = {}
    build_of: dict[Path, Path] = {}
    for build in map(Path.resolve, builds):
        inputs |= own_inputs(build)
        for entry in json.loads((build / "compile_commands.json").read_text()):
            unit = Path(entry["file"]).resolve()
            commands[unit], build_of[unit] = entry["command"], build

    def check(unit: Path) -> bool:
        key = hashlib.sha256(commands[unit].replace(str(ROOT), "").encode())
        for path in [ROOT / ".clang-tidy", *inputs[unit]]:
            key.update(digest(path))
        stamp = passed / key.hexdigest()
        if stamp.exists():
            return True

        command = ["clang-tidy", "--quiet", "-p", str(build_of[unit]), str(unit)]
        command += [f"--config-file={ROOT / '.clang-tidy'}"]
        command += [f"--extra-arg={flag}" for flag in flags]
        result = subprocess.run(command, check=False, capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout or result.stderr, flush=True)
            return False
        stamp.touch()
        return True

    names = tracked("*.cpp", "*.c")
    sources = {ROOT / name for name in names if name.startswith(ARM_ONLY) == for_arm}
    units = [unit for unit in commands if not sources.isdisjoint(inputs.get(unit, []))]
    if unbuilt := sources.difference(*(inputs[unit] for unit in units)):
        print("not part of the build, so not checked:", *sorted(unbuilt))
        return False
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(check, units)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--build", type=Path, nargs="+", required=True, help="finished Ninja builds"
    )
    parser.add_argument("--cache", type=Path, required=True, help="where passes are remembered")
    parser.add_argument(
        "--fix", action="store_true", help="reformat instead of checking the format"
    )
    parser.add_argument("--tidy-flags", action="append", default=[], help="for finding headers")
    parser.add_argument("--arm", action="store_true", help="only clang-tidy, on the Arm sources")
    args = parser.parse_args()
    tidy = partial(clang_tidy, args.build, args.cache / "clang-tidy", args.tidy_flags)
    if args.arm:
        return 0 if tidy(for_arm=True) else 1
    python_source = [name for name in tracked("*.py", "*.pyi") if not name.startswith("tests/")]
    cpp_action = ["-i"] if args.fix else ["--dry-run", "--Werror"]
    results = [
        passes("clang-format", *cpp_action, *tracked("*.cpp", "*.c", "*.h")),
        passes("ruff", "format", "--quiet", *([] if args.fix else ["--diff"])),
        passes("ruff", "check", "--quiet", *(["--fix"] if args.fix else [])),
        passes("mypy", "--cache-dir", str(args.cache / "mypy"), *python_source),
        passes("shellcheck", "--external-sources", "dev", ".ci/run", *tracked("*.sh")),
        tidy(for_arm=False),
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Build the wheel and the .tar.gz from a finished build, each with every library that it needs."""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
NAME = f"{PROJECT['name']}-{PROJECT['version']}"
# parapipe looks for these by name in its own folder, so they keep their names in a wheel.
OPENED_BY_PATH = ("libonnxruntime.so.1", "libparapipe_acl.so", "libparapipe_ncnn.so")


def run(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE
    ).stdout.decode()


def libraries_of(files: list[Path], prefix: Path) -> dict[str, Path]:
    """The environment's libraries that `files` load, under the names that they are loaded by."""
    found = re.findall(r"(\S+) => (/.+) \(0x", run("ldd", *files))
    return {name: Path(path) for name, path in found if Path(path).resolve().is_relative_to(prefix)}


def copy_licences(libraries: dict[str, Path], prefix: Path, folder: Path) -> None:
    files = {str(path.resolve().relative_to(prefix)) for path in libraries.values()}
    lines = []
    for record in sorted((prefix / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        if files.isdisjoint(package["files"]):
            continue
        lines.append(f"{package['name']} {package['version']}: {package.get('license')}\n")
        texts = Path(package.get("extracted_package_dir", "")) / "info" / "licenses"
        if texts.is_dir():
            shutil.copytree(texts, folder / package["name"])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "BUNDLED").write_text("".join(lines))
    shutil.copy(ROOT / "LICENSE", folder)


def rename_symbols(libraries: list[Path], files: list[Path]) -> None:
    """Give all that `libraries` export another name, in each of `files`."""
    symbols: set[str] = set()
    for library in libraries:
        listed = run("nm", "--dynamic", "--defined-only", "--without-symbol-versions", library)
        symbols |= {name for _, kind, name in map(str.split, listed.splitlines()) if kind != "A"}

    with tempfile.NamedTemporaryFile("w") as renames:
        renames.writelines(f"{name} {name}.parapipe\n" for name in sorted(symbols))
        renames.flush()
        for file in files:
            run("patchelf", "--rename-dynamic-symbols", renames.name, file)


def bundle(home: Path, programs: list[Path], libraries: dict[str, Path]) -> list[Path]:
    """Copy `libraries` beside our own, and make everything load from there. Return all of it."""
    folder = home / "lib"
    for name, path in libraries.items():
        shutil.copyfile(path, folder / name)

    files = [*programs, *(path for path in folder.glob("*.so*") if not path.is_symlink())]
    run("strip", "--strip-debug", *files)
    for file in files:
        place = os.path.relpath(folder, file.parent)
        run("patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/{place}", file)
    return files


def isolate(home: Path, files: list[Path]) -> None:
    """Keep a wheel's libraries apart from any others that the Python process loads.

    Each library gets a name of its own, so that it cannot be mistaken for an older one that is
    loaded already. The symbols of the C++ runtime are renamed too: NumPy loads the system's, and
    two runtimes that share a symbol corrupt each other. So are those of our two libraries, which
    use the renamed runtime, and so must not mix with a parapipe that an application links.
    """
    folder = home / "lib"
    ours = [folder / "libparapipe_runner.so.0", folder / "libparapipe_tune.so.0"]
    rename_symbols([folder / "libstdc++.so.6", *ours], files)

    new_names = {
        file.name: file.name.replace(".so", "-parapipe.so", 1)
        for file in files
        if file.parent == folder and file.name not in OPENED_BY_PATH
    }
    for file in files:
        for needed in run("patchelf", "--print-needed", file).split():
            if needed in new_names:
                run("patchelf", "--replace-needed", needed, new_names[needed], file)
    for old_name, new_name in new_names.items():
        run("patchelf", "--set-soname", new_name, (folder / old_name).rename(folder / new_name))


def platform_tag(files: list[Path]) -> str:
    """The wheel's platform, which is named after the newest glibc that any of `files` needs."""
    needs = re.findall(r"GLIBC_2\.(\d+)", run("readelf", "--version-info", *files))
    return f"manylinux_2_{max(map(int, needs))}_{platform.machine()}"


def make_archive(build: Path, libraries: dict[str, Path], stage: Path, prefix: Path) -> Path:
    home = stage / f"{NAME}-linux-{platform.machine()}"
    run("cmake", "--install", build, "--prefix", home, "--strip")
    bundle(home, [home / "bin/parapipe"], libraries)
    copy_licences(libraries, prefix, home / "share/doc/parapipe")
    return Path(shutil.make_archive(str(home), "gztar", stage, home.name))


def make_wheel(build: Path, libraries: dict[str, Path], stage: Path, prefix: Path) -> Path:
    home, about = stage / "wheel/parapipe", stage / f"wheel/{NAME}.dist-info"
    shutil.copytree(ROOT / "python/parapipe", home, ignore=shutil.ignore_patterns("__pycache__"))
    run("cmake", "--install", build, "--prefix", home, "--component", "command", "--strip")
    (built,) = (build / "python/parapipe").glob("_native*.so")
    files = bundle(home, [Path(shutil.copy(built, home)), home / "bin/parapipe"], libraries)
    python = "cp" + built.name.split("-")[1]
    tag = f"{python}-{python}-{platform_tag(files)}"
    isolate(home, files)
    copy_licences(libraries, prefix, about / "licenses")

    fields = {
        "METADATA": [
            "Metadata-Version: 2.4",
            f"Name: {PROJECT['name']}",
            f"Version: {PROJECT['version']}",
            f"Summary: {PROJECT['description']}",
            f"License-Expression: {PROJECT['license']}",
            f"Requires-Python: {PROJECT['requires-python']}",
            *(f"Requires-Dist: {name}" for name in PROJECT["dependencies"]),
        ],
        "WHEEL": ["Wheel-Version: 1.0", "Root-Is-Purelib: false", f"Tag: {tag}"],
        "entry_points.txt": ["[console_scripts]", *map(" = ".join, PROJECT["scripts"].items())],
    }
    for file, lines in fields.items():
        (about / file).write_text("\n".join(lines) + "\n")
    run("wheel", "pack", home.parent, "--dest-dir", stage)
    return stage / f"{NAME}-{tag}.whl"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    prefix = Path(sys.prefix).resolve()
    engine = prefix / "lib/libonnxruntime.so"
    libraries = libraries_of([args.build / "bin/parapipe", engine], prefix)
    libraries["libonnxruntime.so.1"] = engine
    args.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as stage:
        for make in (make_wheel, make_archive):
            made = make(args.build, libraries, Path(stage), prefix)
            print(shutil.move(made, args.output / made.name))


if __name__ == "__main__":
    main()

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


def run(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE
    ).stdout.decode()


def libraries_of(files: list[Path], prefix: Path) -> dict[str, Path]:
    """Those from the environment, by the names that they are asked for by."""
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


def hide_cpp_runtime(runtime: Path, files: list[Path]) -> None:
    """NumPy loads the system's libstdc++, and two that share a symbol corrupt each other."""
    listed = run("nm", "--dynamic", "--defined-only", "--without-symbol-versions", runtime)
    symbols = {name for _, kind, name in map(str.split, listed.splitlines()) if kind != "A"}
    with tempfile.NamedTemporaryFile("w") as renames:
        renames.writelines(f"{name} {name}.parapipe\n" for name in sorted(symbols))
        renames.flush()
        for file in files:
            run("patchelf", "--rename-dynamic-symbols", renames.name, file)


def bundle(home: Path, own: list[Path], libraries: dict[str, Path], rename: bool) -> None:
    """With `rename`, no library can be mistaken for an older one that the process has already."""
    names = {name: name.replace(".so", "-parapipe.so", 1) if rename else name for name in libraries}
    names["libonnxruntime.so.1"] = "libonnxruntime.so.1"  # it is opened by its path
    (home / "lib").mkdir(exist_ok=True)
    copies = [shutil.copyfile(path, home / "lib" / names[name]) for name, path in libraries.items()]
    run("strip", "--strip-debug", *own, *copies)
    if rename:
        hide_cpp_runtime(libraries["libstdc++.so.6"], [*own, *copies])
    for file in [*own, *copies]:
        for old in run("patchelf", "--print-needed", file).split():
            if names.get(old, old) != old:
                run("patchelf", "--replace-needed", old, names[old], file)
        if rename and file in copies:
            run("patchelf", "--set-soname", file.name, file)
        place = os.path.relpath(home / "lib", file.parent)
        run("patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/{place}", file)


def platform_tag(files: list[Path]) -> str:
    """Named after the newest glibc that any of them needs."""
    needs = re.findall(r"GLIBC_2\.(\d+)", run("readelf", "--version-info", *files))
    return f"manylinux_2_{max(map(int, needs))}_{platform.machine()}"


def make_archive(build: Path, libraries: dict[str, Path], stage: Path, prefix: Path) -> Path:
    home = stage / f"{NAME}-linux-{platform.machine()}"
    run("cmake", "--install", build, "--prefix", home, "--strip")
    own = [home / "bin/parapipe", *(p for p in (home / "lib").glob("*.so*") if not p.is_symlink())]
    bundle(home, own, libraries, rename=False)
    copy_licences(libraries, prefix, home / "share/doc/parapipe")
    return Path(shutil.make_archive(str(home), "gztar", stage, home.name))


def make_wheel(build: Path, libraries: dict[str, Path], stage: Path, prefix: Path) -> Path:
    home, about = stage / "wheel/parapipe", stage / f"wheel/{NAME}.dist-info"
    shutil.copytree(ROOT / "python/parapipe", home, ignore=shutil.ignore_patterns("__pycache__"))
    run("cmake", "--install", build, "--prefix", home, "--component", "command", "--strip")
    (built,) = (build / "python/parapipe").glob("_native*.so")
    own = [Path(shutil.copy(built, home)), home / "bin/parapipe", *home.glob("lib/*.so")]
    bundle(home, own, libraries, rename=True)
    copy_licences(libraries, prefix, about / "licenses")

    python = "cp" + built.name.split("-")[1]
    tag = f"{python}-{python}-{platform_tag([*own, *libraries.values()])}"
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

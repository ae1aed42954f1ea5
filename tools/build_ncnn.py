"""Build ncnn as the static library that parapipe's module for it needs, and print its folder.

No distribution that we use packages ncnn, so its source comes from the package index that pip is
configured with. By default only the kernels for this machine's CPU are compiled, and Vulkan only if
the machine has a driver. A finished build is used again by every later call that it satisfies.
"""

import argparse
import hashlib
import html
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import urllib.parse
import urllib.request
from pathlib import Path

from pip._internal.commands import create_command

VERSION = "1.0.20261020"
SHA256 = "ad8cdd63e9755cfa8e23b9b6d9ce46156077d80298a89e7c3ba325ffccfca200"

# The layers that src/backends/ncnn/module/kernels.cpp names, and those that they use in turn.
LAYERS = """
    BatchNorm BinaryOp Cast Clip Concat Convolution ConvolutionDepthWise Crop Deconvolution
    DeconvolutionDepthWise ELU Erf Flatten GELU Gemm HardSigmoid HardSwish InnerProduct Interp
    LayerNorm LRN MatMul Mish Packing Padding Permute Pooling PReLU ReLU Reshape Sigmoid Softmax
    Swish TanH UnaryOp
"""

# Without STDIO, ncnn also prints no messages of its own.
UNUSED_FEATURES = """
    BATCH BUILD_BENCHMARK BUILD_EXAMPLES BUILD_TOOLS C_API INT8 PIXEL PIXEL_AFFINE PIXEL_DRAWING
    PIXEL_ROTATE STDIO WEIGHT_QUANT
    ARM82DOT ARM82FP16FML ARM84BF16 ARM84I8MM ARM86SVE
    AVX512FP16 AVXNECONVERT AVXVNNI FMA4 XOP
"""

# ncnn's options for the extensions of x86-64, and the flags of /proc/cpuinfo that each needs.
X86_EXTENSIONS = {
    "AVX": ["avx"],
    "FMA": ["fma"],
    "F16C": ["f16c"],
    "AVX2": ["avx2"],
    "AVX512": ["avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl"],
    "AVX512VNNI": ["avx512_vnni"],
    "AVX512BF16": ["avx512_bf16"],
}

VULKAN_DRIVER_FOLDERS = ["/etc/vulkan/icd.d", "/usr/share/vulkan/icd.d"]


def has_vulkan_driver() -> bool:
    is_named = "VK_DRIVER_FILES" in os.environ or "VK_ICD_FILENAMES" in os.environ
    return is_named or any(any(Path(folder).glob("*.json")) for folder in VULKAN_DRIVER_FOLDERS)


def extensions_of_this_cpu() -> list[str]:
    flags = set(Path("/proc/cpuinfo").read_text().split())
    return [name for name, needed in X86_EXTENSIONS.items() if flags.issuperset(needed)]


def switches_for(extensions: list[str] | None, vulkan: bool) -> dict[str, bool]:
    """With no list of extensions, ncnn gets kernels for all, and chooses among them as it runs."""
    switches = dict.fromkeys(UNUSED_FEATURES.split(), False)
    switches |= {"VULKAN": vulkan, "RUNTIME_CPU": extensions is None}
    if extensions is not None:
        switches |= {name: name in extensions for name in X86_EXTENSIONS}
    return switches


def download(folder: Path) -> Path:
    """`pip download` fails on this archive, because it runs the archive's setup.py."""
    name = f"ncnn-{VERSION}.tar.gz"
    archive = folder / name
    if archive.exists():
        return archive

    index = create_command("download").parse_args([])[0].index_url
    with urllib.request.urlopen(f"{index.rstrip('/')}/ncnn/") as page:
        link = re.search(rf'href="([^"#]*{re.escape(name)})', page.read().decode())
        if link is None:
            sys.exit(f"the package index does not list {name}")
        address = urllib.parse.urljoin(page.url, html.unescape(link[1]))
    with urllib.request.urlopen(address) as response:
        content = response.read()
    if hashlib.sha256(content).hexdigest() != SHA256:
        sys.exit(f"{name} from the package index does not have the expected checksum")
    archive.with_suffix(".partial").write_bytes(content)
    return archive.with_suffix(".partial").replace(archive)


def build(archive: Path, prefix: Path, switches: dict[str, bool], args: argparse.Namespace) -> None:
    def cmake(*arguments: object) -> None:
        command = [args.run_in, args.cmake_program, *map(str, arguments)]
        subprocess.run(command, stdout=sys.stderr, check=True)

    # The folder's name is fixed so that ccache can recognise the files.
    scratch = archive.parent / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    with tarfile.open(archive) as packed:
        packed.extractall(scratch, filter="data")
    source, binary = scratch / f"ncnn-{VERSION}", scratch / "build"

    layers = re.findall(r"\nncnn_add_layer\((\w+)", (source / "src/CMakeLists.txt").read_text())
    options = [f"-DWITH_LAYER_{name.lower()}={name in LAYERS.split()}" for name in layers]
    options += [f"-DNCNN_{name}={is_on}" for name, is_on in switches.items()]
    options += [f"-DCMAKE_INSTALL_PREFIX={prefix}", "-DCMAKE_INSTALL_LIBDIR=lib"]
    options += [f"-DNCNN_VERSION={VERSION.split('.')[-1]}", "-DCMAKE_BUILD_TYPE=Release"]
    cmake("-S", source, "-B", binary, "-G", "Ninja", "--log-level=ERROR", *options, *args.cmake)
    cmake("--build", binary, "--parallel", len(os.sched_getaffinity(0)))
    cmake("--install", binary)
    shutil.copy(source / "LICENSE.txt", prefix)
    if switches["VULKAN"]:
        shutil.copy(source / "glslang/LICENSE.txt", prefix / "LICENSE-glslang.txt")
    shutil.rmtree(scratch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the builds are kept")
    parser.add_argument("--vulkan", action="store_true", help="even if there is no driver here")
    parser.add_argument("--any-cpu", action="store_true", help="for packages and cross builds")
    parser.add_argument("--run-in", default="env", help="a command through which cmake is run")
    parser.add_argument("--cmake-program", default="cmake")
    parser.add_argument("--cmake", action="append", default=[], help="an option for cmake")
    args = parser.parse_args()

    # On Arm the only variant that we use is fp16, and compiling it as well costs little.
    is_native = platform.machine() == "x86_64" and not args.any_cpu
    extensions = extensions_of_this_cpu() if is_native else None

    def prefix_for(vulkan: bool) -> Path:
        recipe = [SHA256, LAYERS.split(), switches_for(extensions, vulkan), args.cmake]
        return Path(args.folder, hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:12])

    # The list of CPU flags is written last, so it also marks a build as finished.
    vulkan = args.vulkan or has_vulkan_driver() or (prefix_for(True) / "cpu_flags").exists()
    prefix = prefix_for(vulkan)
    if not (prefix / "cpu_flags").exists():
        print(f"building ncnn {VERSION} into {prefix}, which takes minutes", file=sys.stderr)
        args.folder.mkdir(parents=True, exist_ok=True)
        build(download(args.folder), prefix, switches_for(extensions, vulkan), args)
        flags = [flag for name in extensions or [] for flag in X86_EXTENSIONS[name]]
        (prefix / "cpu_flags").write_text(" ".join(flags))
    print(prefix)


if __name__ == "__main__":
    main()

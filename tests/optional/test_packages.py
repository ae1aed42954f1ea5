"""Each package, outside the checkout and its environment, through `./dev test-packages`."""

import os
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import image, lane, save_plan, uncut_outputs

ROOT = Path(__file__).parents[2]
PACKAGES = ROOT / "build/packages"
# The second is what `./dev package` built the wheel for the stable ABI with.
PYTHONS = {"cp311": Path(sys.executable), "cp312": Path(os.environ["NEWER_PYTHON"])}

USE = """
import numpy, parapipe, sys
feed = {"x": numpy.ones((1, 3, 16, 16), "f4")}
untuned = parapipe.InferenceSession(sys.argv[1]).run(None, feed)
parapipe.tune(sys.argv[1], time_limit=3, min_fps=1, input=feed)
session = parapipe.InferenceSession(sys.argv[1])
numpy.testing.assert_allclose(session.run(None, feed), untuned, rtol=1e-3)
print(untuned[0].shape, session.runner.stats()["frames"])
print(open("/proc/self/maps").read())
"""
BESIDE = """
import numpy, sys
feed = {"x": numpy.ones((1, 3, 16, 16), "f4")}
def ours():
    import parapipe
    return parapipe.Runner(sys.argv[1]).run(feed)["y"]
def theirs():
    import onnxruntime
    return onnxruntime.InferenceSession(sys.argv[1]).run(None, feed)[0]
first, second = (globals()[name] for name in sys.argv[2:])
numpy.testing.assert_allclose([first(), first()], [second(), second()], rtol=1e-3)
numpy.testing.assert_allclose(first(), second(), rtol=1e-3)
"""

# The folder of the licence for each library that is shipped, and for code that has no file.
LICENCE_OF = {
    "libexif": "libexif",
    "libfmt": "fmt",
    "libonnx_messages": "onnx",
    "libonnxruntime": "onnxruntime",
    "libparapipe_ncnn": "ncnn",
    "libparapipe_runner": "hwloc",
    "libparapipe_tune": "highs",
    "libpng16": "libpng",
    "libprotobuf": "protobuf",
    "libturbojpeg": "libjpeg-turbo",
    "libxxhash": "xxhash",
    "libzip": "libzip",
}
COMPILED_IN = {"cli11", "eigen", "gcc-runtime", "nanobind", "nlohmann-json", "robin-map"}


def package(pattern):
    (file,) = PACKAGES.glob(pattern)
    return file


@pytest.fixture
def outside(tmp_path):
    def run(*command, **variables):
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "PARAPIPE"))}
        own = {"PATH": os.environ["SYSTEM_PATH"], "PARAPIPE_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run(
            command, cwd=tmp_path, env=kept | own | variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert str(ROOT / "build") not in done.stdout
        return done.stdout

    return run


def check_demo_and_session(outside, model):
    assert "Ran 50 frames" in outside("venv/bin/parapipe", "demo", "--time-limit", "8")
    used = outside("venv/bin/python", "-c", USE, model)
    assert used.startswith("(1, 64, 1, 1) 1\n")
    assert "site-packages/parapipe/lib/libparapipe_runner.so.0" in used
    return used


@pytest.mark.parametrize("python", PYTHONS)
def test_the_wheel_in_a_bare_environment(python, outside, model):
    outside(PYTHONS[python], "-m", "venv", "venv")
    outside("venv/bin/pip", "install", "--quiet", package(f"*{python}*manylinux_2_35_x86_64.whl"))
    devices = outside("venv/bin/parapipe", "devices")
    assert "venv/lib" in devices and "engine: ncnn" in devices
    loaded = check_demo_and_session(outside, model)
    assert not re.search(f"{sys.prefix}/lib/lib(onnx|protobuf|hwloc|highs)", loaded)


@pytest.mark.parametrize("version", ["==1.18.1", "==1.24.4", ""])
def test_the_wheel_beside_onnxruntimes(version, outside, model):
    outside("python3", "-m", "venv", "venv")
    wanted = ["parapipe", f"onnxruntime{version}", *(["numpy<2"] if "1.18" in version else [])]
    outside("venv/bin/pip", "install", "--quiet", "--find-links", PACKAGES, *wanted)
    outside("venv/bin/python", "-c", BESIDE, model, "ours", "theirs")
    outside("venv/bin/python", "-c", BESIDE, model, "theirs", "ours")
    assert outside("venv/bin/python", "-c", USE, model).startswith("(1, 64, 1, 1) 1\n")

    program = "import onnxruntime, sys; print(onnxruntime.InferenceSession(sys.argv[1]).runner)"
    assert "Runner" in outside("venv/bin/parapipe", "exec", "venv/bin/python", "-c", program, model)


def test_the_git_url_with_the_libraries_of_the_environment(outside, model):
    """It builds the latest commit, and not the files as they are."""
    outside(sys.executable, "-m", "venv", "venv")
    tools = {"PATH": os.environ["PATH"], "CMAKE_PREFIX_PATH": sys.prefix}
    launcher = {"CMAKE_CXX_COMPILER_LAUNCHER": "ccache"}
    outside("venv/bin/pip", "install", "--quiet", f"git+file://{ROOT}", **tools, **launcher)
    check_demo_and_session(outside, model)


@pytest.mark.parametrize(
    "pattern", ["*cp311*x86_64.whl", "*cp312*x86_64.whl", "*cp311*aarch64.whl"]
)
def test_a_wheel_has_only_known_libraries_and_each_ones_licence(pattern):
    with zipfile.ZipFile(package(pattern)) as wheel:
        files = [Path(entry.filename) for entry in wheel.infolist() if entry.file_size]
    libraries = {re.split("[-.]", f.name)[0] for f in files if re.match(r"lib.*\.so", f.name)}
    assert libraries == set(LICENCE_OF)
    licensed = {file.parent.name for file in files if file.parent.parent.name == "licenses"}
    assert licensed == {*LICENCE_OF.values(), *COMPILED_IN}


@pytest.mark.parametrize("cpu", ["cortex-a53", "cortex-a76"])
def test_the_arm_wheel_under_emulation(cpu, outside, model, tmp_path):
    platforms = [f"--platform=manylinux_2_{minor}_aarch64" for minor in (17, 28, 35)]
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:", *platforms]
    outside(*install, "--target", "site", package("*cp311*aarch64.whl"))

    operators = ["stem", "left", "right", "join", "pool"]
    core = f"cpu{min(os.sched_getaffinity(0))}"
    save_plan(tmp_path / "ncnn.json", lane([[(f"ncnn:{core}", operators)]]))
    np.save(tmp_path / "x.npy", image())
    script = f"""
import os, numpy, parapipe
os.chdir({str(tmp_path)!r})
feed = {{"x": numpy.load("x.npy")}}
numpy.save("y.npy", [parapipe.InferenceSession("model.onnx", plan).run(None, feed)[0]
                     for plan in [None, "ncnn.json"]])
print(os.uname().machine)
"""
    emulated = [ROOT / "tools/in_root.sh", "env", f"PYTHONPATH={tmp_path}/site", "qemu-aarch64"]
    emulated += ["-cpu", cpu]
    assert outside(*emulated, "/usr/bin/aarch64-python", "-c", script) == "aarch64\n"
    for output in np.load(tmp_path / "y.npy"):
        np.testing.assert_allclose(output, uncut_outputs(model, {"x": image()})["y"], atol=1e-3)

    command = [tmp_path / "site/parapipe/bin/parapipe", "tune", model, "--time-limit", "20"]
    assert "times as fast" in outside(*emulated, *command)


def test_the_archive_with_the_systems_compiler(outside, model, tmp_path):
    with tarfile.open(package("*x86_64.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    (home,) = tmp_path.glob("parapipe-*")
    assert str(home) in outside(home / "bin/parapipe", "devices")
    loaded = outside("ldd", home / "bin/parapipe")
    assert sys.prefix not in loaded
    for name in set(LICENCE_OF) - {"libonnxruntime", "libparapipe_ncnn"}:
        assert re.search(rf"{name}\.so\S* => {home}", loaded), name

    # The release's example, with its own CMake file, must build against today's archive too.
    examples = {"today": ROOT / "examples", "released": ROOT / "tests/released/61daf91/examples"}
    for build, source in examples.items():
        outside("cmake", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={home}")
        outside("cmake", "--build", build)
        assert "libparapipe_runner.so.0" in outside("ldd", f"{build}/frame_loop")
        assert "frame 19: class" in outside(f"{build}/frame_loop", model, "out")

    asked = ["pkg-config", "--cflags", "--libs", "parapipe"]
    flags = outside(*asked, PKG_CONFIG_PATH=str(home / "lib/pkgconfig")).split()
    outside("cc", "-std=c99", "-pedantic", "-Werror", ROOT / "examples/frame_loop.c", *flags)
    assert "frame 19: class" in outside("./a.out", model)

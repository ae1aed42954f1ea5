# shellcheck shell=bash disable=SC2154
# `./dev package`: the wheels and the archive, for x86_64 or aarch64. Needs root on an x86-64 machine.
#
# A manylinux wheel uses the system's C++ runtime, so it must be built with an old compiler, and so
# must every library in it. conda-forge's are too new. All of it is built in a Debian 12 root.

release_tools=$root/tools/release
release_libraries=(libprotobuf-dev libxxhash-dev libfmt-dev libpng-dev libturbojpeg0-dev libexif-dev zlib1g-dev)
release_packages=(build-essential crossbuild-essential-arm64 qemu-user ninja-build ccache pkgconf libexpat1:arm64
  protobuf-compiler libcli11-dev nlohmann-json3-dev libeigen3-dev robin-map-dev libpython3.11-stdlib:arm64
  "${release_libraries[@]}" "${release_libraries[@]/%/:arm64}")

export DEBIAN_ROOT SHARED_FOLDERS=$root:$cache:${TMPDIR:-/tmp}
DEBIAN_ROOT=$cache/release-root-$(sed -n '/^release_libraries/,/^$/p; /^make_release_root/,/^}/p' "${BASH_SOURCE[0]}" |
  sha256sum | cut -c1-12)

# inside ENVIRONMENT COMMAND...: the root's compilers come first, and then the environment's tools.
inside() {
  "$root/tools/in_root.sh" env PATH="/usr/bin:$1/bin" CMAKE_C{,XX}_COMPILER_LAUNCHER=ccache "${@:2}"
}

# The sources are Debian 13's, which are the versions that a board builds with.
# Arm's Python is only unpacked, since installing it would run it. The tests start it under qemu.
make_release_root() {
  apt_install mmdebstrap debian-archive-keyring
  echo "dev: making $DEBIAN_ROOT" >&2
  as_root rm -rf "$DEBIAN_ROOT"
  # shellcheck disable=SC2016
  as_root mmdebstrap --quiet --variant=apt --architectures=amd64,arm64 --include="${release_packages[*]}" \
    --setup-hook='sed -n "1s/^deb \(.*\)bookworm/deb-src \1trixie/p" "$1/etc/apt/sources.list" >"$1/etc/apt/sources.list.d/sources.list"' \
    --customize-hook='export APT_CONFIG=$MMDEBSTRAP_APT_CONFIG && cd "$1/usr/src" &&
      apt-get source -qq --download-only highs hwloc libzip onnx && apt-get download -qq python3.11-minimal:arm64 &&
      dpkg -x python*.deb python && cp python/usr/bin/python3.11 "$1/usr/bin/aarch64-python"' \
    bookworm "$DEBIAN_ROOT"
  as_root touch "$DEBIAN_ROOT/.complete"
}

# release_environment PYTHON_VERSION: prints its prefix.
release_environment() (
  sed "s/python 3.12/python $1/" "$release_tools/environment.yml" >"$cache/release-$1.yml"
  activate "$cache/release-$1.yml"
  echo "$prefix"
)

# build_dependencies ARCHITECTURE TOOLS PREFIX
build_dependencies() {
  local scratch=$3.scratch archive
  as_root rm -rf "$scratch" && mkdir -p "$scratch/sources"
  python -m pip install --quiet --root-user-action=ignore --no-deps --only-binary=:all: \
    --platform "manylinux_2_28_$1" --target "$scratch/sources" onnxruntime==1.24.4
  for archive in "$DEBIAN_ROOT"/usr/src/*.dsc; do
    inside "$2" dpkg-source --no-check --no-copy -x "${archive#"$DEBIAN_ROOT"}" \
      "$scratch/sources/$(basename "$archive" .dsc | tr _ -)" >/dev/null
  done

  inside "$2" cmake -S "$release_tools" -B "$scratch/build" -G Ninja --log-level=WARNING \
    --toolchain "$release_tools/$1.cmake" -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX="$3" \
    -DCMAKE_IGNORE_PREFIX_PATH="$2" -DSOURCES="$scratch/sources" -DJOBS="$(nproc)"
  inside "$2" cmake --build "$scratch/build" --target install
  as_root rm -rf "$scratch"
  as_root touch "$3/.complete"
}

# package FOLDER [ARCHITECTURE]
package() {
  local output architecture=${2:-x86_64} tools dependencies version
  local work=$root/build/package/$architecture toolchain=$release_tools/$architecture.cmake
  [[ -e $toolchain ]] || { echo "dev: the architecture is x86_64 or aarch64, not $architecture" >&2 && exit 2; }
  mkdir -p "$1" && output=$(realpath "$1")
  activate "$root/environment.yml"
  [[ -e $DEBIAN_ROOT/.complete ]] || make_release_root

  tools=$(release_environment 3.12)
  dependencies=$cache/release-$architecture-$(cat "$release_tools/CMakeLists.txt" <(declare -f build_dependencies) |
    sha256sum | cut -c1-12)
  [[ -e $dependencies/.complete ]] || build_dependencies "$architecture" "$tools" "$dependencies" >&2
  ncnn=$(build_ncnn --any-cpu --vulkan --run-in "$root/tools/in_root.sh" --cmake-program "$tools/bin/cmake" \
    --cmake=--toolchain="$toolchain")

  local options=(--toolchain="$toolchain" -DPARAPIPE_BUNDLE="$dependencies" -DCMAKE_PREFIX_PATH="$dependencies"
    -DPARAPIPE_NCNN="$ncnn" -Donnxruntime_INCLUDE_DIR="$prefix/include/onnxruntime/core/session")
  as_root rm -rf "$work/made" "$work/unrepaired"

  # The wheel for 3.12 keeps to Python's stable ABI, and so serves every later version too.
  for version in 3.11 3.12; do
    local suffix=.cpython-311-$architecture-linux-gnu.so
    [[ $version == 3.11 ]] || suffix=.abi3.so
    tools=$(release_environment "$version")
    inside "$tools" _PYTHON_HOST_PLATFORM="linux-$architecture" SETUPTOOLS_EXT_SUFFIX="$suffix" \
      python -m pip wheel "$root" --quiet --no-build-isolation --no-deps --wheel-dir "$work/unrepaired" \
      -Cbuild-dir="$work/$version" "${options[@]/#/-Ccmake.args=}" -Ccmake.define.CMAKE_IGNORE_PREFIX_PATH="$tools" >&2
  done
  inside "$tools" LD_LIBRARY_PATH="$dependencies/bundled" \
    auditwheel repair --wheel-dir "$work/made" "$work"/unrepaired/*.whl >&2

  inside "$tools" cmake -S "$root" -B "$work/archive" -G Ninja --log-level=WARNING "${options[@]}" \
    -DCMAKE_IGNORE_PREFIX_PATH="$tools" -DPARAPIPE_PYTHON=OFF -DPARAPIPE_TESTS=OFF >&2
  inside "$tools" cmake --build "$work/archive" --parallel "$(nproc)" >&2
  inside "$tools" cpack --config "$work/archive/CPackConfig.cmake" -B "$work/made" >&2

  cp --verbose "$work"/made/*.{whl,tar.gz} "$output"
}

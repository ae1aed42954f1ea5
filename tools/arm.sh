# shellcheck shell=bash disable=SC2154
# `./dev test-arm`: a Debian 13 root with a cross compiler, and the tests under qemu. Needs root.

arm_root=$cache/arm-root-$(cat "$root"/tools/{arm,debian}.sh | grep -E 'libraries|tools=|:arm64' | sha256sum | cut -c1-12)

make_arm_root() {
  local libraries=("${debian_libraries[@]}" "${debian_arm_libraries[@]}" libllvm18 libclang-cpp18)
  local packages=(crossbuild-essential-arm64 qemu-user libpocl2-common "${debian_tools[@]}" "${libraries[@]/%/:arm64}")
  apt_install mmdebstrap debian-archive-keyring
  echo "dev: making $arm_root" >&2
  as_root rm -rf "$arm_root"
  # Installing PoCL would remove the cross compiler, so it is only unpacked.
  # shellcheck disable=SC2016
  as_root mmdebstrap --quiet --variant=apt --architectures=amd64,arm64 --include="${packages[*]}" \
    --customize-hook='cd "$1" && APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get download -qq pocl-opencl-icd:arm64 libpocl2t64:arm64 &&
      for deb in *.deb; do dpkg -x "$deb" . && rm "$deb"; done' trixie "$arm_root"
  as_root python -m pip install --quiet --root-user-action=ignore --no-deps --only-binary=:all: \
    --platform manylinux_2_28_aarch64 --target "$arm_root/opt/wheel" onnxruntime==1.24.4
  as_root touch "$arm_root/.complete"
}

test_arm() {
  local folder=$root/build/arm
  [[ -e $arm_root/.complete ]] || make_arm_root
  mkdir -p "$folder" "$cache"/{ccache,pocl,ncnn}
  export DEBIAN_ROOT=$arm_root POCL_CACHE_DIR=$cache/pocl
  export SHARED_FOLDERS="$root:$cache/ccache:$cache/pocl:$cache/ncnn:${TMPDIR:-/tmp}"
  local inside=$root/tools/in_root.sh toolchain=$root/cmake/Aarch64.cmake
  ncnn=$(build_ncnn --any-cpu --run-in "$inside" --cmake=--toolchain="$toolchain")
  "$inside" cmake -S "$root" -B "$folder" -G Ninja --log-level=WARNING --toolchain "$toolchain" \
    -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DPARAPIPE_NCNN="$ncnn"
  "$inside" ninja -C "$folder" -j "$(nproc)"
  "$inside" ctest --test-dir "$folder" -j "$(nproc)" --output-on-failure --no-tests=error
  cd "$root" || return
  python tools/lint.py --arm --build "$folder" --cache "$cache/lint" --tidy-flags="--sysroot=$arm_root" \
    --tidy-flags="-resource-dir=$("$(find_tool tools/clang-environment.yml clang++)" -print-resource-dir)"
  python -m pytest tests/optional/test_arm.py "$@"
}

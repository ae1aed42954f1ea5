# shellcheck shell=bash
# Debian 13's own packages: for a board, and for the cross build that stands in for one.

debian_tools=(cmake ninja-build ccache pkgconf python3 nanobind-dev libcli11-dev nlohmann-json3-dev
  libeigen3-dev)
debian_libraries=(libonnxruntime-dev libonnx-dev libprotobuf-dev libhighs-dev libhwloc-dev libzip-dev libxxhash-dev
  libpng-dev libturbojpeg0-dev libexif-dev libfmt-dev libgtest-dev libpython3-dev)
debian_arm_libraries=(libarm-compute-dev ocl-icd-opencl-dev)

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

apt_install() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "dev: installing ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
} >&2

wants_debian_packages() {
  [[ ${PARAPIPE_PACKAGES:-} == debian ]] ||
    { [[ -z ${PARAPIPE_PACKAGES:-} && $(uname -m) == aarch64 ]] && grep -qs '^VERSION_CODENAME=trixie' /etc/os-release; }
}

# install_debian_environment PREFIX: the compiler and libraries from Debian, and Python's from PyPI.
install_debian_environment() {
  local packages=(g++ python3-venv python3-dev "${debian_tools[@]}" "${debian_libraries[@]}")
  [[ $(uname -m) != aarch64 ]] || packages+=("${debian_arm_libraries[@]}")
  apt_install "${packages[@]}"
  /usr/bin/python3 -m venv "$1"
  "$1/bin/pip" install --quiet numpy onnx onnxruntime==1.24.4 pillow pytest
  ln -s /usr/bin/g++ "$1/bin/g++"
  # Debian's ONNX Runtime dies of an illegal instruction on a Cortex-A53 or A72, and the wheel's does not.
  ln -s "$1"/lib/python3*/site-packages/onnxruntime/capi/libonnxruntime.so.1.* "$1/lib/libonnxruntime.so"
}

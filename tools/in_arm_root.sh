#!/usr/bin/env bash
# Runs a command inside $ARM_ROOT, where the folders in $ARM_SHARED are at their usual paths.
set -euo pipefail

if [[ $1 != --inside ]]; then
  ((EUID == 0)) || exec sudo --preserve-env "$0" "$@"
  exec unshare --mount "$0" --inside "$@"
fi
shift
IFS=: read -ra folders <<<"/proc:/sys:/dev:$ARM_SHARED"
mapfile -t folders < <(printf '%s\n' "${folders[@]}" | sort -u)
for folder in "${folders[@]}"; do
  mkdir -p "$ARM_ROOT$folder"
  mount --rbind "$folder" "$ARM_ROOT$folder"
done
exec chroot "$ARM_ROOT" env -u PYTHONPATH PATH=/usr/sbin:/usr/bin "$@"

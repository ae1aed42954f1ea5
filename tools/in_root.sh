#!/usr/bin/env bash
# Runs a command inside $DEBIAN_ROOT, where the folders in $SHARED_FOLDERS are at their usual paths.
set -euo pipefail

if [[ $1 != --inside ]]; then
  ((EUID == 0)) || exec sudo --preserve-env "$0" "$@"
  exec unshare --mount "$0" --inside "$@"
fi
shift
IFS=: read -ra folders <<<"/proc:/sys:/dev:$SHARED_FOLDERS"
mapfile -t folders < <(printf '%s\n' "${folders[@]}" | sort -u)
for folder in "${folders[@]}"; do
  mkdir -p "$DEBIAN_ROOT$folder"
  mount --rbind "$folder" "$DEBIAN_ROOT$folder"
done
exec chroot "$DEBIAN_ROOT" env -u PYTHONPATH PATH=/usr/sbin:/usr/bin "$@"

#!/usr/bin/env bash
# Install the Debian packages whose program is missing. An argument is PROGRAM or PROGRAM:PACKAGE.
set -euo pipefail
PATH=$PATH:/usr/games:/usr/sbin

missing=()
for wanted in "$@"; do
    command -v "${wanted%%:*}" >/dev/null || missing+=("${wanted##*:}")
done
((${#missing[@]})) || exit 0

if ! command -v apt-get >/dev/null; then
    echo "error: missing ${missing[*]}, and there is no apt-get. Install them and put them on PATH." >&2
    exit 1
fi
as_root=()
((EUID == 0)) || as_root=(sudo)
echo "Installing ${missing[*]} with apt-get."
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"

#!/bin/sh
# need.sh COMMAND PACKAGE... installs the Debian packages unless the command exists.
set -eu
as_root=$(dirname "$0")/as-root.sh

if PATH=$PATH:/usr/sbin command -v "$1" >/dev/null; then
	exit 0
fi
if ! command -v apt-get >/dev/null; then
	echo "$1 is missing, and there is no apt-get to install it with." >&2
	exit 1
fi
shift
echo "Installing $*" >&2
# One broken third-party source should not stop the install.
"$as_root" apt-get update -qq >&2 || true
"$as_root" env DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "$@" >&2

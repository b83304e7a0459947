#!/bin/sh
# Runs a command as root, through sudo unless this is root already.
set -eu

if [ "$(id -u)" -eq 0 ]; then
	exec "$@"
fi
# sudo would drop the mirror and the proxy that the downloads need, and the choice of browser.
keep=DEBIAN_MIRROR,http_proxy,https_proxy,no_proxy,GOPROXY,CHROMIUM
exec sudo --preserve-env=$keep env PATH="$PATH" GOTOOLCHAIN="${GOTOOLCHAIN:-}" CGO_ENABLED="${CGO_ENABLED:-}" RAPID_SEED="${RAPID_SEED:-0}" "$@"

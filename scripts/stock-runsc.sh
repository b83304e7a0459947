#!/bin/sh
# Builds runsc and its sidecars, unmodified, from the gVisor version in go.mod,
# into the directory named by $1. The benchmark measures it as our peer.
set -eu
"$(dirname "$0")/need.sh" cc gcc libc6-dev

mkdir -p "$1/gvisor-bin"
out=$(cd "$1" && pwd)
sidecars=$out/gvisor-bin
version=$(go list -m -f '{{.Version}}' gvisor.dev/gvisor)

# Naming the version makes Go use gVisor's own dependencies, not ours.
echo "Building stock runsc $version" >&2
GOBIN=$sidecars go install "gvisor.dev/gvisor/runsc/cmd/sentry@$version"
mv "$sidecars/sentry" "$sidecars/gvisor_sentry"

src=$(go list -m -f '{{.Dir}}' gvisor.dev/gvisor)/runsc
freestanding() { cc -O2 -static -nostdlib -ffreestanding -fno-stack-protector -o "$sidecars/$1" "$src/$2"; }
freestanding gvisor-sentry-prewarmer prewarmer/prewarmer.c
freestanding gvisor-proc-umounter procumounter/procumounter.c
freestanding runsc-fd-parking fdparking/fdparking.c

GOBIN=$out go install "gvisor.dev/gvisor/runsc@$version"

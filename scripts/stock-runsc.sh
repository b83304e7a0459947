#!/bin/sh
# Builds runsc and its sidecars, unmodified, from the gVisor version in go.mod,
# into the directory named by $1. The benchmark measures it as our peer.
set -eu
"$(dirname "$0")/need.sh" cc gcc libc6-dev

out=$1
sidecars=$out/gvisor-bin
mkdir -p "$sidecars"

# runsc needs modules that we do not, so they are added to a copy of go.mod.
cp go.mod go.sum "$out/"
build() { go build -modfile="$out/go.mod" -mod=mod -o "$1" "gvisor.dev/gvisor/$2"; }

echo "Building stock runsc in $out" >&2
build "$sidecars/gvisor_sentry" runsc/cmd/sentry

src=$(go list -m -f '{{.Dir}}' gvisor.dev/gvisor)/runsc
freestanding() { cc -O2 -static -nostdlib -ffreestanding -fno-stack-protector -o "$sidecars/$1" "$src/$2"; }
freestanding gvisor-sentry-prewarmer prewarmer/prewarmer.c
freestanding gvisor-proc-umounter procumounter/procumounter.c
freestanding runsc-fd-parking fdparking/fdparking.c

build "$out/runsc" runsc

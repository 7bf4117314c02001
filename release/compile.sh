#!/bin/sh
# Builds provgate so that it starts quickly. In the repository's root: sh release/compile.sh OUTPUT [FLAGS FOR GO BUILD]
#
# Sigstore's libraries are slow to initialise, so they become a program of their own, which provgate carries inside.
# An overlay shows the compiler that program and the commit, so nothing is written into the source.
set -eu
output=$1
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Go stamps no commit in a worktree or under -buildvcs=false. A source archive has its own in the file already.
if [ -e .git ] && commit=$(git rev-parse --short=12 HEAD 2>/dev/null); then
  [ -z "$(git --no-optional-locks status --porcelain --untracked-files=no)" ] || commit=$commit.dirty
  echo "$commit" >"$work/commit"
else
  cp cmd/provgate/commit.txt "$work/commit"
fi
printf '{"Replace": {"cmd/provgate/commit.txt": "%s/commit", "cmd/provgate/provgate-sigstore": "%s/sigstore"}}' "$work" "$work" >"$work/overlay"

if [ "${GOOS:-$(uname -s | tr L l)}" = linux ]; then
  go build "$@" -buildvcs=false -o "$work/sigstore" ./internal/sigstore/program
  set -- "$@" -tags carry
fi
go build "$@" -overlay "$work/overlay" -o "$output" ./cmd/provgate

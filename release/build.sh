#!/bin/sh
# Writes the release to out/. make dist runs it through provgate build, which sets SOURCE_DATE_EPOCH.
set -eu
version=$(sed -n 's/^const sourceVersion = "v\(.*\)"$/\1/p' cmd/provgate/version.go)
mkdir out

for arch in amd64 arm64; do
  binary=out/provgate_${version}_linux_$arch
  CGO_ENABLED=0 GOOS=linux GOARCH=$arch sh release/compile.sh "$binary" -trimpath -ldflags="-s -w -X main.version=v$version"

  files=$(mktemp -d)
  install -D "$binary" "$files/provgate/provgate"
  cp -r LICENSE README.md docs "$files/provgate"
  tar --sort=name --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 --numeric-owner -C "$files" -cf "$binary.tar" provgate
  gzip -n "$binary.tar"

  package=$files/deb
  install -D "$binary" "$package/usr/bin/provgate"
  install -D -m 644 LICENSE "$package/usr/share/doc/provgate/copyright"
  cp -r README.md docs "$package/usr/share/doc/provgate"
  mkdir "$package/DEBIAN"
  sed "s/@VERSION@/$version/; s/@ARCH@/$arch/" release/control >"$package/DEBIAN/control"
  dpkg-deb --root-owner-group -Zgzip --build "$package" "out/provgate_${version}_$arch.deb"
done

cd out
sha256sum provgate_* >SHA256SUMS

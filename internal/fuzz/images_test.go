package fuzz

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/imagefile"
	"github.com/provgate/provgate/internal/oci"
	reg "github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

func FuzzImageReference(f *testing.F) {
	fuzzText(f, func(t testing.TB, input string) error {
		r, err := oci.ParseReference(input)
		if err != nil {
			return err
		}
		if again, err := oci.ParseReference(r.String()); err != nil || again.Key() != r.Key() || strings.ContainsAny(r.String(), "?# \r\n") {
			t.Fatalf("%q became %q: %v", r, again, err)
		}
		return nil
	}, "app", "docker://OCI.test:5000/a/b:1.4", "oci.test/a:1@"+string(left.Digest))
}

// FuzzImageLayout takes an index and a manifest. DIGEST in the first stands for that of the second.
func FuzzImageLayout(f *testing.F) {
	dir := f.TempDir()
	fuzzText(f, func(t testing.TB, input string) error {
		index, image, _ := strings.Cut(input, nextFile)
		digest := manifest.Sum([]byte(image))
		write(t, dir, "index.json", strings.ReplaceAll(index, "DIGEST", string(digest)))
		defer os.Remove(write(t, dir, "blobs/sha256/"+digest.Hex(), image))
		_, r, err := oci.OpenLayout(context.Background(), "oci:layout", func(string) string { return dir })
		if _, wrong := manifest.ParseDigest(string(r.Digest)); err == nil && wrong != nil {
			t.Fatal(wrong)
		}
		return err
	}, `{"schemaVersion": 2, "mediaType": "`+reg.IndexType+`", "manifests": [{"mediaType": "`+reg.ManifestType+`", "digest": "DIGEST", "size": 1,
"annotations": {"org.opencontainers.image.ref.name": "oci.test/a:1"}}]}`+nextFile+string(reg.NewImage(nil, reg.Layer()).Content))
}

func fuzzImageFile(f *testing.F, files string, seed ...string) {
	dir := f.TempDir()
	names := strings.Fields(files)
	fuzzText(f, func(t testing.TB, input string) error {
		writeAll(t, dir, names, input)
		first, _, _ := strings.Cut(input, nextFile)
		uses, err := imagefile.Read(dir+"/"+names[0], []byte(first), 1<<20)
		for _, use := range uses {
			if use.Reference == "" || text.Line(use.Reference) != use.Reference || use.Line < 1 {
				t.Fatalf("%#v", use)
			}
		}
		return err
	}, strings.Join(seed, nextFile))
}

const dockerfile = "# syntax=oci.test/front:1\nARG TAG=1\nARG BASE=oci.test/a:${TAG:-2}\nFROM --platform=$BUILDPLATFORM $BASE AS one\nENV B=b\nRUN --mount=from=oci.test/b <<END\ntrue\nEND\nFROM one\nCOPY --from=0 a \\\n b\nONBUILD COPY --from=oci.test/c a b\n"

func FuzzDockerfile(f *testing.F) { fuzzImageFile(f, "Dockerfile", dockerfile) }

func FuzzCompose(f *testing.F) {
	fuzzImageFile(f, "compose.yaml .env more.yaml Dockerfile", `include: [more.yaml]
x-base: &base {image: "oci.test/a:${TAG:-${OTHER-1}}"}
services:
  a: {<<: *base}
  b: {extends: {file: more.yaml, service: c}}
  d: {build: {context: ., args: [TAG=3], additional_contexts: {x: "docker-image://oci.test/x"}}}
`, "export A='1'\nTAG=\"${A}\" # note\n", "services: {c: {image: oci.test/c}}\n", dockerfile)
}

func FuzzKubernetes(f *testing.F) {
	fuzzImageFile(f, "pod.yaml", "kind: List\nitems:\n- kind: Pod\n  spec:\n    containers: [&c {image: oci.test/a}, *c]\n    volumes: [{image: {reference: oci.test/b}}]\n---\nkind: Secret\n")
}

package fuzz

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/compare"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	reg "github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

var (
	limits  = policy.Limits{Unpacked: 1 << 20, Entries: 100, Ratio: 500}
	entries = []reg.Entry{
		{Header: tar.Header{Name: "top/a.js", Mode: 0o4755}, Content: "one\ntwo\n"},
		{Header: tar.Header{Name: "top/é/.gitignore"}, Content: "x"},
		{Header: tar.Header{Name: "top/link", Typeflag: tar.TypeSymlink, Linkname: "a.js"}},
	}
	plainTar = string(reg.PlainLayer(entries...).Content)
	zipped   = string(reg.Zip("top/", map[string]string{"a.js": "one\nthree\n", "a.dist-info/RECORD": "b\na\n"}))
)

func unpack(t testing.TB, packed string) {
	for _, c := range [][2]string{{"npm"}, {"cargo"}, {"golang"}, {"maven"}, {"pypi", "a-1.tar.gz"}, {"pypi", "a-1.zip"}, {"pypi", "a-1-py3-none-any.whl"}} {
		eco, _ := all.Named(c[0])
		size := int64(len(packed))
		total := int64(0)
		err := eco.Unpack(manifest.Package{File: c[1]}, io.NewSectionReader(strings.NewReader(packed), 0, size), archive.NewBudget(limits, size),
			func(name string, mode fs.FileMode, content io.Reader) error {
				if strings.HasPrefix(name, "/") || slices.Contains(strings.Split(name, "/"), "..") || mode&^0o755 != 0 {
					t.Fatalf("%s unpacks %q with mode %v", c, name, mode)
				}
				n, err := io.Copy(io.Discard, content)
				total += n
				return err
			})
		if total > limits.Unpacked+size || (err != nil && !problem.Refused(err)) {
			t.Fatalf("%s unpacks %d bytes: %v", c, total, err)
		}
	}
}

func FuzzUnpack(f *testing.F) {
	fuzzText(f, func(t testing.TB, archive string) error { unpack(t, archive); return nil }, plainTar, string(reg.Pack(entries...)), zipped)
}

// FuzzEntryNames packs the names itself, since few mutations of an archive keep its checksums.
func FuzzEntryNames(f *testing.F) {
	fuzzText(f, func(t testing.TB, name string) error {
		var archive bytes.Buffer
		if w := tar.NewWriter(&archive); w.WriteHeader(&tar.Header{Name: name, Mode: 0o7777}) == nil && w.Close() == nil {
			unpack(t, archive.String())
		}
		if len(name) < 1<<16 && !strings.HasSuffix(name, "/") {
			unpack(t, string(reg.Zip("", map[string]string{name: ""})))
		}
		return nil
	}, "top/a", "top/./b//c", "top/../../a", `top\..\a`, "/top/a")
}

func FuzzCompare(f *testing.F) {
	var packed bytes.Buffer
	w, _ := xz.WriterConfig{DictCap: 4096}.NewWriter(&packed)
	io.WriteString(w, plainTar)
	w.Close()
	encoder, _ := zstd.NewWriter(nil, zstd.WithWindowSize(4096))
	deb := fmt.Sprintf("!<arch>\n%-16s%-12d%-6d%-6d%-8d%-10d`\n%s", "data.tar.xz", 0, 0, 0, 644, packed.Len(), &packed)
	dir := f.TempDir()
	rebuiltTar := write(f, dir, "tar", plainTar)
	rebuiltZip := write(f, dir, "zip", zipped)
	fuzzText(f, func(t testing.TB, archive string) error {
		rebuilt := rebuiltTar
		if strings.HasPrefix(archive, "PK") {
			rebuilt = rebuiltZip
		}
		result, err := compare.Files(write(t, dir, "published", archive), rebuilt, limits)
		if err != nil && !problem.Refused(err) {
			t.Fatal(err)
		}
		if (result.Verdict == compare.Identical) != (archive == plainTar || archive == zipped) || (result.Verdict == compare.Different) != (len(result.Differences) > 0) {
			t.Fatalf("%+v", result)
		}
		for _, d := range result.Differences {
			if shown := d.Path + d.Cause + strings.Join(d.Diff, ""); text.Line(shown) != shown {
				t.Fatalf("%q is not safe to print", shown)
			}
		}
		return err
	}, plainTar, zipped, string(reg.Pack(entries[:2]...)), packed.String(), string(encoder.EncodeAll([]byte(plainTar), nil)), deb)
}

package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"testing"

	"github.com/provgate/provgate/internal/policy"
)

func TestRepackLeavesOutWhatOnlyAnotherReaderWouldHeed(t *testing.T) {
	var odd, repacked bytes.Buffer
	files := tar.NewWriter(&odd)
	for kind, content := range map[byte]string{'N': "package/renamed.json", tar.TypeReg: "kept"} {
		files.WriteHeader(&tar.Header{Name: "package/file", Typeflag: kind, Size: int64(len(content))})
		io.WriteString(files, content)
	}
	files.Close()
	if err := Repack(&repacked, &odd, NewBudget(policy.DefaultLimits, int64(odd.Len()))); err != nil {
		t.Fatal(err)
	}
	unzipped, _ := gzip.NewReader(&repacked)
	if plain, _ := io.ReadAll(unzipped); !bytes.Contains(plain, []byte("kept")) || bytes.Contains(plain, []byte("renamed")) {
		t.Errorf("it holds %q", bytes.ReplaceAll(plain, []byte{0}, nil))
	}
}

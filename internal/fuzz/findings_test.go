package fuzz

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"strings"
	"testing"

	"github.com/ulikunitz/xz"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/compare"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/osv"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	reg "github.com/provgate/provgate/internal/testregistry"
)

func TestNoXZBlockGetsAHugeDictionary(t *testing.T) {
	var packed bytes.Buffer
	w, _ := xz.WriterConfig{DictCap: 4096, BlockSize: 2048}.NewWriter(&packed)
	io.WriteString(w, plainTar)
	w.Close()
	const header = "\x02\x00\x21\x01"
	dir := t.TempDir()
	for _, at := range []int{strings.Index(packed.String(), header), strings.LastIndex(packed.String(), header)} {
		archive := bytes.Clone(packed.Bytes())
		archive[at+4] = 31 // 192 MiB
		binary.LittleEndian.PutUint32(archive[at+8:], crc32.ChecksumIEEE(archive[at:at+8]))
		done := bounded(t, len(archive))
		_, err := compare.Files(write(t, dir, "published", string(archive)), write(t, dir, "rebuilt", plainTar), limits)
		done()
		if !problem.Refused(err) || !strings.Contains(err.Error(), "128 MiB") {
			t.Errorf("the block at %d: %v", at, err)
		}
	}
}

func TestNoZstdFrameGetsAHugeWindow(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct {
		window  string
		allowed int
		says    string
	}{{"\x88", windows, ""}, {"\x89", 0, "128 MiB"}} { // 128 and 144 MiB
		block := binary.LittleEndian.AppendUint32(nil, uint32(len(plainTar))<<3|1)[:3] // raw, and the last
		done := bounded(t, c.allowed/perByte)
		_, err := compare.Files(write(t, dir, "published", zstdMagic+"\x00"+c.window+string(block)+plainTar), write(t, dir, "rebuilt", plainTar), limits)
		done()
		if (err == nil) != (c.says == "") || !strings.Contains(fmt.Sprint(err), c.says) {
			t.Errorf("the window %x: %v", c.window, err)
		}
	}
}

// Mutation seldom makes an input large enough to show quadratic growth.
func TestLongLockfilesCostInProportion(t *testing.T) {
	const n = 20000
	for _, c := range [][3]string{
		{"maven", "pom.xml", "<project>" + strings.Repeat("<a>x", n) + strings.Repeat("</a>", n) + "</project>"},
		{"pypi", "uv.lock", "version = 1\n[[package]]\nname = 'a'\nversion = '1'\nsource = {virtual = '.'}\ndependencies = [{name = 'a', marker = \"" + strings.Repeat("extra=='' or ", n) + "extra==''\"}]\n"},
	} {
		done := bounded(t, len(c[2]))
		readLockfile(t, c[0], t.TempDir(), c[1:2], c[2])
		done()
	}
}

func TestZipCannotSpellOneNameTwice(t *testing.T) {
	packed := reg.Zip("", map[string]string{"a/b": "seen", "a/./b": "installed"})
	err := archive.Unzip(io.NewSectionReader(bytes.NewReader(packed), 0, int64(len(packed))), archive.NewBudget(limits, 1), func(string, fs.FileMode, io.Reader) error { return nil })
	if !problem.Refused(err) {
		t.Fatal(err)
	}
}

func TestOSVFeedIsNeverReadInPart(t *testing.T) {
	const record = `{"id": "MAL-1", "affected": [{"package": {"ecosystem": "npm", "name": "left"}}]}` + "\n"
	for feed, limit := range map[string]int{record + record: len(record), record + "]" + record: 1 << 20} {
		if _, _, err := osv.Read(write(t, t.TempDir(), "feed.json", feed), int64(limit)); err == nil {
			t.Errorf("%q passes with a limit of %d", feed, limit)
		}
	}
}

func TestPatternKeepsItsSeparators(t *testing.T) {
	want := policy.Pattern{Ecosystem: "npm", Name: "@a/b@c?d%41"}
	if got, err := policy.ParsePattern(want.String()); got != want {
		t.Fatalf("%#v: %v", got, err)
	}
}

func TestNetrcThatIsCutShortIsNamed(t *testing.T) {
	config := ecosystem.NewConfig("")
	config.Netrc(write(t, t.TempDir(), "netrc", netrc+"machine\n"))
	if config.Err == nil || !strings.Contains(config.Err.Error(), "netrc format") {
		t.Fatal(config.Err)
	}
}

func TestNoPinIsPassedOver(t *testing.T) {
	dir := t.TempDir()
	request, err := readLockfile(t, "golang", dir, []string{"go.work", "a/go.mod", "a/go.sum"}, hashes.Replace("go 1.22\nuse "+dir+"/a"+goMod+nextFile+goSum))
	if err != nil || len(request.Pins) != 2 {
		t.Errorf("a module with an absolute path: %+v, %v", request, err)
	}
	request, err = readLockfile(t, "pypi", dir, []string{"pylock.toml"},
		hashes.Replace("lock-version = '1.0'\n[[packages]]\nname = 'a'\nversion = '1'\nsdist = {url = 'https://f.test/a-1.tar.gz', hashes = {SHA256 = 'SUM'}}\n"))
	if err != nil || request.Pins[0].Digest == "" {
		t.Errorf("an algorithm in capitals: %v", err)
	}
	_, err = readLockfile(t, "maven", dir, []string{"build.gradle", "gradle/verification-metadata.xml"},
		nextFile+`<verification-metadata><components><component><artifact name="a.jar"><sha256 value="abc"/></artifact></component></components></verification-metadata>`)
	if err == nil || !strings.Contains(err.Error(), "a.jar") {
		t.Errorf("a checksum that is cut short: %v", err)
	}
}

package bundle_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/bundle"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/internal/testuser"
	"github.com/provgate/provgate/manifest"
)

// export returns a bundle with one package.
func export(t *testing.T) (content []byte, root manifest.Digest, key string, left *testregistry.Package) {
	u := testuser.New(t)
	left = u.Publish("left")
	s, approval := u.Approve(left)
	key = approval.Manifest.Summary().Key
	var file bytes.Buffer
	report := testuser.Must(bundle.Export(t.Context(), s, &file, []string{key}))
	return file.Bytes(), report.Root, key, left
}

func offlineStranger(t *testing.T) *session.Session {
	options := testuser.New(t).Options()
	options.Offline = true
	return testuser.Must(session.Look(options))
}

func TestBundleCarriesAnApprovalAndItsArtifacts(t *testing.T) {
	content, root, key, left := export(t)
	s := offlineStranger(t)
	if report, err := bundle.Import(s, bytes.NewReader(content), root); err != nil || report.Manifests != 1 || report.Artifacts != 1 {
		t.Fatalf("%+v: %v", report, err)
	}
	verified := testuser.Must(s.Repo.Manifest(key))
	blob := testuser.Must(s.Store.Blob(verified, testuser.Must(verified.Packages())[0].Digest))
	defer blob.Close()
	if !bytes.Equal(testuser.Must(io.ReadAll(blob)), left.Tarball) {
		t.Error("the artifact differs")
	}
}

func TestBadBundleLeavesNoTrustBehind(t *testing.T) {
	content, root, _, left := export(t)
	altered := bytes.Replace(content, left.Tarball, make([]byte, len(left.Tarball)), 1)
	for reason, c := range map[string]struct {
		content []byte
		root    manifest.Digest
		want    func(*testing.T, error, string)
	}{
		"no bundle":         {[]byte("text"), root, testuser.Failed},
		"has format 2":      {bytes.Replace(content, []byte(`{"version":1`), []byte(`{"version":2`), 1), root, testuser.Failed},
		"cut short":         {content[:bytes.Index(content, left.Tarball)+1], root, testuser.Failed},
		"first root":        {content, manifest.Sum(nil), testuser.Refused},
		"the bundle's copy": {altered, root, testuser.Refused},
	} {
		t.Run(reason, func(t *testing.T) {
			s := offlineStranger(t)
			_, err := bundle.Import(s, bytes.NewReader(c.content), c.root)
			c.want(t, err, reason)
			if _, err := os.Stat(s.Dirs.Team()); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("want no repository followed, got %v", err)
			}
		})
	}
}

func TestBundleMakesOnlySoManyFolders(t *testing.T) {
	for reason, depth := range map[string]int{"256 folders deep": 300, "more than 1000 folders": 200} {
		entries := []testregistry.Entry{{Header: tar.Header{Name: "bundle.json"}, Content: `{"version":1}`}}
		for _, top := range "abcde" {
			entries = append(entries, testregistry.Entry{Header: tar.Header{Name: string(top) + strings.Repeat("/a", depth+1)}})
		}
		_, err := bundle.Import(offlineStranger(t), bytes.NewReader(testregistry.PlainLayer(entries...).Content), manifest.Sum(nil))
		testuser.Refused(t, err, reason)
	}
}

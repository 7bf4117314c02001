package trust

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/provgate/provgate/manifest"
)

// hurried opens a repository as a warm run does, once its receipts have a stamp for every file.
func hurried(t *testing.T, dir, key string) *Repository {
	t.Helper()
	for range 300 {
		r := must(OpenWith(dir, Options{Hurried: true}))
		must(r.Manifest(key))
		authority := redeem(r.folder, authorityReceipt, r.now)
		approval := redeem(r.folder, key, r.now)
		if authority.Layout != nil && !authority.unsaved && !approval.unsaved &&
			len(authority.Stamps) == len(authority.Files) && len(approval.Stamps) == len(approval.Files) {
			return must(OpenWith(dir, Options{Hurried: true}))
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Fatal("the files were never stamped")
	return nil
}

// overwrite changes a file in place, and leaves its size and modification time as they were.
func overwrite(t *testing.T, file, old, replacement string) {
	t.Helper()
	info := must(os.Stat(file))
	content := must(os.ReadFile(file))
	if !bytes.Contains(content, []byte(old)) {
		t.Fatalf("%s has no %q", file, old)
	}
	changed := bytes.Replace(content, []byte(old), []byte(replacement), 1)
	if err := errors.Join(os.WriteFile(file, changed, 0o644), os.Chtimes(file, info.ModTime(), info.ModTime())); err != nil {
		t.Fatal(err)
	}
}

func targetFile(r *Repository, receipt, target string) string {
	return filepath.Join(r.dir, redeem(r.folder, receipt, r.now).Targets[target])
}

func TestWarmRunNoticesAnEditThatKeepsSizeAndTime(t *testing.T) {
	for _, edit := range []struct{ receipt, target, old, replacement string }{
		{authorityReceipt, revocationsTarget, "other", "otter"},
		{authorityReceipt, layoutTarget, "approve", "appruve"},
		{"npm-01", approvalTarget("npm-01"), "left", "lift"},
	} {
		r := must(must(create(t).Approve(sample("npm-01"))).Revoke(map[string]string{"pkg:npm/other": ""}, nil))
		r = hurried(t, r.dir, "npm-01")
		overwrite(t, targetFile(r, edit.receipt, edit.target), edit.old, edit.replacement)
		r, err := OpenWith(r.dir, Options{Hurried: true})
		if err == nil {
			_, err = r.Manifest("npm-01")
		}
		wantRefusal(t, err, "not what was signed")
	}
}

func TestWarmRunHashesAFileWhenItComesToReadIt(t *testing.T) {
	r := must(must(create(t).Approve(sample("npm-01"))).Revoke(map[string]string{"pkg:npm/other": ""}, nil))
	r = hurried(t, r.dir, "npm-01")
	verified := must(r.Manifest("npm-01"))
	overwrite(t, targetFile(r, "npm-01", approvalTarget("npm-01")), "left", "lift")
	overwrite(t, targetFile(r, authorityReceipt, revocationsTarget), "other", "otter")
	_, err := verified.Packages()
	wantRefusal(t, err, "not what was signed")
	wantRefusal(t, r.Revoked(manifest.Package{PURL: "pkg:npm/other@1.0.0"}), "not what was signed")
}

func TestWarmRunKeepsItsManifestThoughTheFileIsPruned(t *testing.T) {
	r := hurried(t, must(create(t).Approve(sample("npm-01"))).dir, "npm-01")
	verified := must(r.Manifest("npm-01"))
	os.Remove(targetFile(r, "npm-01", approvalTarget("npm-01")))
	if packages := must(verified.Packages()); packages[0].Name != "left" {
		t.Fatal(packages)
	}
}

func TestWarmRunMeetsTheNextRevocationAndExpiry(t *testing.T) {
	m := sample("npm-01")
	m.Expires = time.Now().Add(time.Hour)
	r := hurried(t, must(create(t).Approve(m)).dir, m.Key)
	later := must(openAt(r.dir, Options{Hurried: true}, m.Expires.Add(time.Second)))
	if _, err := later.Manifest(m.Key); !errors.Is(err, manifest.ErrExpired) {
		t.Fatal(err)
	}
	must(must(Open(r.dir)).Revoke(map[string]string{"pkg:npm/left": ""}, nil))
	_, err := must(OpenWith(r.dir, Options{Hurried: true})).Manifest(m.Key)
	wantRefusal(t, err, "was revoked")
}

func TestRunFromBeforeAnApproversRemovalVouchesForNothingAfterIt(t *testing.T) {
	earlier := hurried(t, must(create(t).Approve(sample("npm-01"))).dir, "npm-01")
	must(replace(must(Open(earlier.dir)), approverKey))
	must(earlier.Manifest("npm-01")) // it has not been refreshed yet
	_, err := must(OpenWith(earlier.dir, Options{Hurried: true})).Manifest("npm-01")
	if !errors.Is(err, manifest.ErrTooFewApprovers) {
		t.Fatalf("the next run answers: %v", err)
	}
}

func TestEndedReadsASharedPackageOnce(t *testing.T) {
	r := create(t)
	for i, names := range [][]string{{"shared"}, {"shared"}, {"shared", "refused"}, {"other"}, {"other"}} {
		m := sample(fmt.Sprint("npm-0", i))
		m.Packages = nil
		for _, name := range names {
			m.Packages = append(m.Packages, manifest.Package{PURL: "pkg:npm/" + name + "@1.0.0", Name: name, Digest: manifest.Sum([]byte(name))})
		}
		r = must(r.Approve(m))
	}
	before := must(r.Revoke(map[string]string{"pkg:npm/refused": ""}, nil))
	after := must(before.Revoke(map[string]string{"pkg:npm/shared": "", "manifest:npm-04": ""}, nil))
	want := []string{"npm-00", "npm-01", "npm-04"}
	listings := must(Listings(after))
	c := comparison{before, after, map[[markSize]byte]verdicts{}}
	for _, listing := range listings {
		c.ends(listing, must(contentsOf(after, listing)))
	}
	if len(c.verdicts) != 3 {
		t.Errorf("%d packages were judged", len(c.verdicts))
	}
	if noted := must(os.ReadDir(filepath.Join(r.dir, contentsDir))); len(noted) != len(listings) {
		t.Errorf("%d manifests have their contents noted", len(noted))
	}
	for _, state := range []string{"with their contents", "as an earlier release left them"} {
		if names := must(Ended(before, after)); !slices.Equal(names, want) {
			t.Errorf("%s: %v", state, names)
		}
		os.RemoveAll(filepath.Join(r.dir, contentsDir))
	}
}

func TestListingAndPublishingRefuseAChangedBin(t *testing.T) {
	r := must(create(t).Approve(sample("npm-01")))
	bin := must(must(r.state()).binOf("npm-01"))
	overwrite(t, filepath.Join(r.dir, sectionFile(2, bin)), "npm-01", "npm-02")
	_, err := Listings(must(Open(r.dir)))
	wantRefusal(t, err, "not what was signed")
	_, err = Renew(r.dir, Options{})
	wantRefusal(t, err, "not what was signed")
}

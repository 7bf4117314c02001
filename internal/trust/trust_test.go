package trust

import (
	"crypto"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/theupdateframework/go-tuf/v2/metadata"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/manifest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func create(t *testing.T) *Repository { return must(Create(filepath.Join(t.TempDir(), "trust"))) }

func sample(key string) *manifest.Manifest {
	return &manifest.Manifest{Key: key, Name: key, Expires: time.Now().AddDate(20, 0, 0), Packages: []manifest.Package{
		{PURL: "pkg:npm/left@1.0.0", Name: "left", Digest: manifest.Sum(nil)},
	}}
}

func wantRefusal(t *testing.T, err error, reason string) {
	t.Helper()
	if !errors.Is(err, manifest.ErrRefused) || !strings.Contains(err.Error(), reason) {
		t.Fatalf("want a refusal with %q, got %v", reason, err)
	}
}

// forge publishes a change as a thief would who holds only the keys of some roles, and uses signer in place of the others.
func forge(t *testing.T, r *Repository, signer role, change func(d *draft)) {
	s, _, err := load(r.folder, time.Time{}, false)
	if err != nil {
		t.Fatal(err)
	}
	d := newDraft(s)
	change(d)
	key := must(keyring.Open(keyPath(d.dir, signer)))
	online := must(keyring.Open(keyPath(d.dir, onlineKey)))
	snapshot := s.trusted.Snapshot
	timestamp := s.trusted.Timestamp
	for name, section := range d.changed {
		d.files[sectionFile(section.Signed.Version, name)] = must(signWith(section, key))
		snapshot.Signed.Meta[name+".json"] = metadata.MetaFile(section.Signed.Version)
	}
	snapshot.Signed.Version++
	timestamp.Signed.Version++
	timestamp.Signed.Meta["snapshot.json"] = metadata.MetaFile(snapshot.Signed.Version)
	d.files[sectionFile(snapshot.Signed.Version, metadata.SNAPSHOT)] = must(signWith(snapshot, online))
	d.files[metadataPath("timestamp.json")] = must(signWith(timestamp, online))
	for path, content := range d.files {
		durable.WriteFile(filepath.Join(r.dir, path), content, 0o600)
	}
}

func TestOnlyThePolicyKeySignsPolicy(t *testing.T) {
	for _, signer := range []role{policyKey, approverKey, artifactKey, onlineKey, rootKey} {
		r := create(t)
		forge(t, r, signer, func(d *draft) { d.setTarget(metadata.TARGETS, policyTarget, []byte("# forged")) })
		forged, err := Open(r.dir)
		if signer != policyKey {
			wantRefusal(t, err, "not enough signatures")
		} else if err != nil || string(forged.Policy()) != "# forged" {
			t.Fatalf("the forgery should work with the right key: %v", err)
		}
	}
}

func TestUnsignedPolicyIsRefused(t *testing.T) {
	r := create(t)
	forge(t, r, policyKey, func(d *draft) { d.setTarget(metadata.TARGETS, policyTarget, []byte("# unsigned")) })
	file := filepath.Join(r.dir, metadataPath("2.targets.json"))
	section := must(metadata.Targets().FromFile(file))
	section.ClearSignatures()
	section.ToFile(file, false)
	_, err := Open(r.dir)
	wantRefusal(t, err, "not enough signatures")
}

func TestOnlineKeyCannotApproveRemapOrUnrevoke(t *testing.T) {
	r := must(create(t).Approve(sample("npm-01")))
	forge(t, r, onlineKey, func(d *draft) {
		encoded := must(sample("npm-02").Encode())
		d.setTarget(must(d.binOf("npm-02")), approvalTarget("npm-02"), append(encoded, must(manifest.SignLink(encoded, must(keyring.Open(keyPath(d.dir, onlineKey)))))...))
		d.setTarget(must(d.binOf("npm-03")), approvalTarget("npm-03"), must(approvalBytes(r, "npm-01")))
	})
	r = must(Open(r.dir))
	_, err := r.Manifest("npm-02")
	wantRefusal(t, err, "too few approvers")
	_, err = r.Manifest("npm-03")
	wantRefusal(t, err, "it was approved as npm-01")

	r = must(r.Revoke(map[string]string{"pkg:npm/left": ""}, nil))
	forge(t, r, onlineKey, func(d *draft) { d.trusted.Snapshot.Signed.Meta["revocations.json"] = metadata.MetaFile(1) })
	_, err = Open(r.dir)
	wantRefusal(t, err, "rolled back")
}

func TestSharedKeyIsRefusedWhenVerifying(t *testing.T) {
	for _, shared := range []role{rootKey, policyKey, onlineKey, artifactKey} {
		r := create(t)
		forge(t, r, policyKey, func(d *draft) {
			approvers := []crypto.PublicKey{must(keyring.Open(keyPath(d.dir, shared))).Public().(ed25519.PublicKey)}
			d.setTarget(metadata.TARGETS, layoutTarget, must(manifest.SignLayout(approvers, 1, time.Now().Add(time.Hour), must(keyring.Open(keyPath(d.dir, policyKey))))))
		})
		_, err := Open(r.dir)
		wantRefusal(t, err, "one key is both")
	}
}

func TestRenewsItselfHoweverLongItLayIdle(t *testing.T) {
	r := must(create(t).Approve(sample("npm-01")))
	must(r.Manifest("npm-01"))
	for _, idle := range []time.Duration{8 * day, 2 * sectionLife, rootLife + day} {
		later := must(openAt(r.dir, Options{}, time.Now().Add(idle)))
		if _, err := later.Manifest("npm-01"); err != nil || !later.expires.at.After(later.now) {
			t.Fatalf("after %s: %v", idle, err)
		}
	}
}

func TestExpiryWithoutKeysIsNoRefusalAndRenewalLaundersNothing(t *testing.T) {
	r := create(t)
	later := time.Now().Add(8 * day)
	old := must(os.ReadFile(filepath.Join(r.dir, metadataPath("timestamp.json"))))
	must(r.Approve(sample("npm-01")))

	os.Rename(keyPath(r.dir, onlineKey), r.dir+"/aside")
	if _, err := openAt(r.dir, Options{}, later); err == nil || errors.Is(err, manifest.ErrRefused) || !strings.Contains(err.Error(), "expired") {
		t.Fatal(err)
	}
	os.Rename(r.dir+"/aside", keyPath(r.dir, onlineKey))
	os.WriteFile(filepath.Join(r.dir, metadataPath("timestamp.json")), old, 0o600)
	_, err := openAt(r.dir, Options{}, later)
	wantRefusal(t, err, "rolled back")
}

func TestConcurrentApprovalsAreAllKept(t *testing.T) {
	r := create(t)
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() {
			key := fmt.Sprintf("npm-%02d", i)
			must(must(must(Open(r.dir)).Approve(sample(key))).Manifest(key))
		})
	}
	all.Wait()
	if keys := must(must(r.Refresh()).Keys()); len(keys) != 8 {
		t.Fatal(keys)
	}
	if _, err := Create(r.dir); !errors.Is(err, fs.ErrExist) {
		t.Fatal(err)
	}
}

func TestPruningKeepsWhatIsCurrent(t *testing.T) {
	r := must(must(create(t).Approve(sample("npm-01"))).Approve(sample("npm-02")))
	longAgo := time.Now().Add(-2 * publisherKeeps)
	filepath.WalkDir(r.dir, func(path string, _ fs.DirEntry, _ error) error { return os.Chtimes(path, longAgo, longAgo) })
	r = must(r.Approve(sample("npm-03")))
	if _, err := os.Stat(filepath.Join(r.dir, metadataPath("1.snapshot.json"))); err == nil {
		t.Error("an old snapshot was kept")
	}
	os.RemoveAll(filepath.Join(r.dir, receiptsDir))
	must(must(Open(r.dir)).Manifest("npm-01"))
}

func TestNewerFormatIsNamed(t *testing.T) {
	r := create(t)
	os.WriteFile(filepath.Join(r.dir, "format"), []byte("2\n"), 0o600)
	if _, err := Open(r.dir); err == nil || !strings.Contains(err.Error(), "upgrade provgate") {
		t.Fatal(err)
	}
}

func TestRefreshNoticesThatAnApprovalHasExpired(t *testing.T) {
	m := sample("npm-01")
	m.Expires = time.Now().Add(time.Hour)
	r := must(create(t).Approve(m))
	must(r.Manifest(m.Key))
	if must(r.Refresh()) != r {
		t.Fatal("it was opened again for nothing")
	}
	if _, err := must(refreshAt(r, m.Expires.Add(time.Second))).Manifest(m.Key); !errors.Is(err, manifest.ErrExpired) {
		t.Fatal(err)
	}
}

func TestOpeningFinishesAnInterruptedRotation(t *testing.T) {
	r := create(t)
	public, private, _ := ed25519.GenerateKey(nil)
	r = must(OpenWith(r.dir, holding(private)))
	obstacle := filepath.Join(r.dir, rootFile(2))
	_, err := r.Rotate(func(holders Holders) error {
		holders[string(policyKey)] = Holder{[]crypto.PublicKey{public}, 1}
		return os.Mkdir(obstacle, 0o700)
	})
	if err == nil {
		t.Fatal("nothing was interrupted")
	}
	os.Remove(obstacle)
	if !must(must(Open(r.dir)).Status()).Holders.of(policyKey).has(public) || r.rotating() {
		t.Fatal("the rotation is not finished")
	}
}

func TestPublishingClearsWhatAKillHasLeft(t *testing.T) {
	r := create(t)
	emptied := filepath.Join(parentOf(r.dir), stagingPrefix+"X")
	stray := filepath.Join(r.dir, "."+seenFile+"123")
	users := filepath.Join(r.dir, ".gitignore")
	busy, discard, err := durable.Stage(parentOf(r.dir), stagingPrefix)
	if err := errors.Join(err, os.Mkdir(emptied, 0o700), os.WriteFile(stray, nil, 0o600), os.WriteFile(users, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	defer discard()
	must(r.Approve(sample("npm-01")))
	for path, stays := range map[string]bool{emptied: false, stray: false, users: true, busy: true} {
		if _, err := os.Stat(path); (err == nil) != stays {
			t.Errorf("%s: %v", path, err)
		}
	}
}

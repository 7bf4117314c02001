package trust

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/provgate/provgate/internal/objects"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/testenv"
	"github.com/provgate/provgate/manifest"
)

func holding(keys ...crypto.Signer) Options {
	return Options{Keys: func() ([]crypto.Signer, error) { return keys, nil }}
}

// A theft is a team's repository, a member who follows it, and a thief who has its online key and may write to its storage.
type theft struct {
	admin, member, thief *Repository
	keys                 map[role]crypto.Signer
}

func newTheft(t *testing.T) theft {
	testenv.Slow(t)
	dir := t.TempDir()
	holders := Holders{}
	keys := map[role]crypto.Signer{}
	var all []crypto.Signer
	for _, d := range roles {
		public, private, _ := ed25519.GenerateKey(nil)
		holders[string(d)] = Holder{[]crypto.PublicKey{public}, 1}
		keys[d] = private
		all = append(all, private)
	}
	location := filepath.Join(dir, "www")
	admin := must(Init(filepath.Join(dir, "admin"), location, holders, holding(all...)))
	admin = must(must(admin.Approve(sample("npm-01"))).Approve(sample("npm-02")))
	root := must(admin.Status()).Root
	return theft{
		admin, must(Follow(filepath.Join(dir, "member"), location, root, Options{})),
		must(Follow(filepath.Join(dir, "thief"), location, root, holding(keys[onlineKey]))), keys,
	}
}

// forge publishes without the checks that an honest publisher makes afterwards.
func (h theft) forge(t *testing.T, change func(*draft)) {
	t.Helper()
	current, _, err := load(h.thief.folder, time.Time{}, true)
	if err != nil {
		t.Fatal(err)
	}
	d := newDraft(current)
	change(d)
	if err := d.commit(time.Now()); err != nil {
		t.Fatal(err)
	}
}

func (h theft) file(t *testing.T, key string, content []byte) {
	h.forge(t, func(d *draft) { d.setTarget(must(d.binOf(key)), approvalTarget(key), content) })
}

func TestTeamsOnlineKeyCannotApprove(t *testing.T) {
	h := newTheft(t)
	_, err := h.thief.Approve(sample("npm-03"))
	wantRefusal(t, err, "1 more approver")
	encoded := must(sample("npm-03").Encode())
	h.file(t, "npm-03", append(encoded, append(must(manifest.SignLink(encoded, h.keys[onlineKey])), '\n')...))
	_, err = must(h.member.Update()).Manifest("npm-03")
	wantRefusal(t, err, "approver")
}

func TestTeamsOnlineKeyCannotRemapAManifest(t *testing.T) {
	h := newTheft(t)
	h.file(t, "npm-01", must(approvalBytes(h.thief, "npm-02")))
	_, err := must(h.member.Update()).Manifest("npm-01")
	wantRefusal(t, err, "it was approved as npm-02")
}

func TestTeamsOnlineKeyCannotUndoARevocation(t *testing.T) {
	for reason, undo := range map[string]func(h theft, d *draft, before *state){
		"not what was signed": func(h theft, d *draft, before *state) {
			d.setTarget(revocationsSection, revocationsTarget, must(before.target(revocationsSection, revocationsTarget)))
			d.signed[revocationsSection] = must(signWith(d.changed[revocationsSection], h.keys[onlineKey]))
		},
		"rolled back": func(_ theft, d *draft, before *state) {
			d.trusted.Snapshot.Signed.Meta[revocationsSection+".json"] = before.trusted.Snapshot.Signed.Meta[revocationsSection+".json"]
		},
	} {
		h := newTheft(t)
		before := must(h.admin.state())
		must(h.admin.Revoke(map[string]string{"manifest:npm-01": "stolen"}, nil))
		member := must(h.member.Update())
		if _, err := must(h.thief.Update()).Revoke(nil, []string{"manifest:npm-01"}); !errors.Is(err, ErrNoKey) {
			t.Fatal(err)
		}
		h.forge(t, func(d *draft) { undo(h, d, before) })
		_, err := member.Update()
		wantRefusal(t, err, reason)
		_, err = must(Open(member.dir)).Manifest("npm-01")
		wantRefusal(t, err, "stolen")
	}
}

func TestNoDamagedProposalIsPublished(t *testing.T) {
	h := newTheft(t)
	_, err := h.member.Approve(sample("npm-03"))
	unsigned := proposalOf(t, err)["proposal"]
	rapid.Check(t, func(t *rapid.T) {
		damaged := slices.Clone(unsigned)
		damaged[rapid.IntRange(0, len(damaged)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		if _, err := h.thief.Publish(map[string][]byte{"damaged": damaged}); err == nil {
			t.Fatal("a proposal without a signature was published")
		}
	})
	if _, err := Proposed([]byte(`{"version": 2}`)); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Fatal(err)
	}
}

func TestAnEmptyPolicyReachesMembers(t *testing.T) {
	h := newTheft(t)
	must(h.admin.EditPolicy(func([]byte) ([]byte, error) { return nil, nil }))
	if member, err := h.member.Update(); err != nil || len(member.Policy()) > 0 {
		t.Fatal(err)
	}
}

func TestAnIncompleteRepositoryIsNotTakenForNone(t *testing.T) {
	h := newTheft(t)
	h.thief = h.admin // an approver's key and the online key would do
	h.forge(t, func(d *draft) { clear(must(d.edit(revocationsSection)).Signed.Targets) })
	dangling := filepath.Join(t.TempDir(), "team")
	os.Symlink(filepath.Join(t.TempDir(), "unmounted"), dangling)
	for _, dir := range []string{h.member.dir, dangling} {
		if _, err := openAt(dir, Options{}, time.Now().Add(time.Hour)); err == nil || errors.Is(err, ErrNotFound) {
			t.Errorf("%s: %v", dir, err)
		}
	}
}

func TestOfflineMemberIsToldOnceAndWorksUntilTheTimestampExpires(t *testing.T) {
	h := newTheft(t)
	must(h.admin.EditPolicy(func([]byte) ([]byte, error) { return []byte(`trust { valid_for = "48h" }`), nil }))
	must(Follow(h.member.dir, "file://"+h.member.team.Location, h.member.team.Root, Options{})) // an address, which --offline forbids
	notices := 0
	later := time.Now().Add(day)
	member := must(openAt(h.member.dir, Options{Offline: true, Notice: func(string, ...any) { notices++ }}, later))
	if must(refreshAt(member, later)) != member || notices != 1 {
		t.Fatalf("it was opened again, with %d notices", notices)
	}
	if _, err := refreshAt(member, later.Add(2*day)); err == nil || errors.Is(err, manifest.ErrRefused) || !strings.Contains(err.Error(), "expired") {
		t.Fatal(err)
	}
}

// replace gives a role to a new key, which it returns.
func replace(r *Repository, d role) (crypto.Signer, error) {
	public, private, _ := ed25519.GenerateKey(nil)
	held := must(r.keys())
	r.keys = func() ([]crypto.Signer, error) { return append(held, private), nil }
	_, err := r.Rotate(func(holders Holders) error {
		holders[string(d)] = Holder{[]crypto.PublicKey{public}, 1}
		return nil
	})
	return private, err
}

func TestANewOnlineKeyCannotUndoARevocation(t *testing.T) {
	h := newTheft(t)
	const section = revocationsSection + ".json"
	before := must(h.admin.state()).trusted.Snapshot.Signed.Meta[section]
	must(h.admin.Revoke(map[string]string{"manifest:npm-01": "stolen"}, nil))
	must(h.member.Update())
	h.thief = must(OpenWith(h.thief.dir, holding(must(replace(h.admin, onlineKey)))))
	h.forge(t, func(d *draft) { d.trusted.Snapshot.Signed.Meta[section] = before })
	_, err := h.member.Update()
	wantRefusal(t, err, "rolled back")
}

func proposalOf(t *testing.T, err error) map[string][]byte {
	t.Helper()
	var pending *Pending
	if !errors.As(err, &pending) {
		t.Fatalf("want a proposal, got %v", err)
	}
	return map[string][]byte{"proposal": pending.Proposal}
}

func TestRevocationsCanBeProposedAfterAnInterruptedPublisher(t *testing.T) {
	h := newTheft(t)
	approver := must(OpenWith(h.member.dir, holding(h.keys[approverKey])))
	propose := func(what string) map[string][]byte {
		_, err := approver.Revoke(map[string]string{what: "stolen"}, nil)
		return proposalOf(t, err)
	}
	first := propose("manifest:npm-01")
	taken := filepath.Join(h.admin.team.Location, "metadata", versioned(2, revocationsSection))
	os.WriteFile(taken, []byte("{}"), 0o644)
	_, err := h.thief.Publish(first)
	wantRefusal(t, err, "have changed since")
	skipping := propose("manifest:npm-02")

	// One that skips a version does not replace what is published in that place meanwhile.
	os.Remove(taken)
	must(h.thief.Publish(first))
	_, err = h.thief.Publish(skipping)
	wantRefusal(t, err, "have changed since")

	os.WriteFile(filepath.Join(filepath.Dir(taken), versioned(3, revocationsSection)), []byte("{}"), 0o644)
	must(h.thief.Publish(propose("manifest:npm-02")))
	if revoked := must(must(h.member.Update()).Revocations()); len(revoked) != 2 {
		t.Fatal(revoked)
	}
}

func TestRevocationsOfALaterFormatAreNeitherPublishedNorIgnored(t *testing.T) {
	h := newTheft(t)
	later := []byte(`{"version": 2, "entries": {"of": "another shape"}}`)
	wantUpgrade := func(_ any, err error) {
		t.Helper()
		if err == nil || errors.Is(err, manifest.ErrRefused) || !strings.Contains(err.Error(), "upgrade") {
			t.Fatalf("want to be told to upgrade, got %v", err)
		}
	}
	must(h.member.Manifest("npm-01"))
	d := newDraft(must(h.admin.state()))
	d.setTarget(revocationsSection, revocationsTarget, later)
	wantUpgrade(h.thief.Publish(proposalOf(t, d.proposeRevocations(later))))

	must(h.admin.publish(func(d *draft) error { return d.setTarget(revocationsSection, revocationsTarget, later) }))
	wantUpgrade(must(h.member.Update()).Manifest("npm-01"))
	wantUpgrade(h.admin.Revoke(map[string]string{"pkg:npm/left": ""}, nil))
}

func TestAnApproverCountsOnce(t *testing.T) {
	h := newTheft(t)
	second, _, _ := ed25519.GenerateKey(nil)
	must(h.admin.Rotate(func(holders Holders) error {
		holders[string(approverKey)] = Holder{append(holders.of(approverKey).Keys, second), 2}
		return nil
	}))
	encoded := must(sample("npm-03").Encode())
	link := string(must(manifest.SignLink(encoded, h.keys[approverKey])))
	_, err := endorse(must(h.member.Update()), proposal{Manifest: string(encoded), Links: []string{link, " " + link, "{}"}}, false)
	wantRefusal(t, err, "1 more approver")
}

// A rootless store takes all but a root.
type rootless struct{ objects.Store }

func (s rootless) Put(ctx context.Context, name string, content *io.SectionReader, expected objects.Tag) error {
	if strings.HasSuffix(name, ".root.json") {
		return io.ErrClosedPipe
	}
	return s.Store.Put(ctx, name, content, expected)
}

func TestRenewalFinishesATeamsInterruptedRotation(t *testing.T) {
	h := newTheft(t)
	h.admin.remote = rootless{h.admin.remote}
	key, err := replace(h.admin, policyKey)
	if !slices.Contains(problem.Hints(err), finishHint) {
		t.Fatal(err)
	}
	_, err = h.member.Update()
	wantRefusal(t, err, "the policy key did not sign it")
	must(Renew(h.admin.dir, holding(h.keys[onlineKey])))
	if member := must(h.member.Update()); !must(member.Status()).Holders.of(policyKey).has(key.Public()) || h.admin.rotating() {
		t.Fatal("the rotation is not finished")
	}
}

func TestFollowingIntoAnEmptyFolder(t *testing.T) {
	team := newTheft(t).admin.team
	for _, dir := range []string{t.TempDir(), t.TempDir() + "/new/"} {
		must(must(Follow(dir, team.Location, team.Root, Options{})).Manifest("npm-01"))
	}
	if _, err := Follow(create(t).dir, team.Location, team.Root, Options{}); !errors.Is(err, fs.ErrExist) {
		t.Fatalf("over a personal repository: %v", err)
	}
}

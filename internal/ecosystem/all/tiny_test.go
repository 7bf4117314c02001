package all_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// tiny is the smallest ecosystem that goes all the way, and the model for a new one. Its lockfile has
// lines of NAME VERSION SHA256. Its registry has each tarball at /NAME/VERSION, and the digest at that path with .sum.
type tiny struct{ ecosystem.Defaults }

func init() { all.Ecosystems = append(all.Ecosystems, tiny{}) }

var tinyTraits = ecosystem.Traits{Lockfiles: []string{"tiny.lock"}, Installed: "tiny_modules", Refusals: ecosystem.PlainText}

func (tiny) Name() string              { return "tiny" }
func (tiny) Traits() *ecosystem.Traits { return &tinyTraits }

func (tiny) Configure(string) (*ecosystem.Config, error) {
	return ecosystem.NewConfig(os.Getenv("TINY_REGISTRY")), nil
}

func validTiny(name, version string) bool {
	return name != "" && ecosystem.Only(name, "-") && strings.Trim(version, ".") != "" && ecosystem.Only(version, ".")
}

func (e tiny) Read(lock ecosystem.Lockfile) (*ecosystem.Request, error) {
	if err := ecosystem.CheckText(lock.Data); err != nil {
		return nil, lock.Unusable(lock.File, err)
	}
	words := strings.Fields(string(lock.Data))
	if len(words)%3 != 2 || words[0] != "tiny" || words[1] != "1" {
		return nil, lock.Unusable(lock.File, problem.Fail("it is not of version 1"))
	}
	request := &ecosystem.Request{}
	plan := tinyPlan{}
	for words = words[2:]; len(words) > 0; words = words[3:] {
		digest, err := manifest.ParseDigest("sha256:" + words[2])
		if err != nil || !validTiny(words[0], words[1]) {
			return nil, lock.Unusable(lock.File, problem.Fail("%q is no package", words[:3]))
		}
		pin := tinyRegistry{}.Pin(ecosystem.Ask{Name: words[0], Version: words[1]})
		pin.Digest = digest
		request.Pins = append(request.Pins, pin)
		plan[pin.PURL] = pin.Name
	}
	request.Key = ecosystem.Key(e.Name(), ecosystem.Pinned(request.Pins))
	request.Plan = func() ([]byte, error) { return ecosystem.EncodePlan(plan) }
	return request, nil
}

func (tiny) Path(p manifest.Package) string { return "/" + p.Name + "/" + p.Version }

func (tiny) Route(_, path string) ecosystem.Ask {
	name, version, _ := strings.Cut(path[1:], "/")
	if !validTiny(name, version) {
		return ecosystem.Ask{}
	}
	return ecosystem.Ask{Kind: ecosystem.Artifact, Name: name, Version: version}
}

func (tiny) Unpack(_ manifest.Package, packed *io.SectionReader, budget *archive.Budget, add archive.AddFile) error {
	return archive.Untar(packed, budget, archive.BelowTop(add))
}

// A tinyPlan maps each purl to its folder.
type tinyPlan map[string]string

func (tiny) Placement(raw []byte, _ string) (ecosystem.Placement, error) {
	return ecosystem.DecodePlan[tinyPlan](raw)
}

func (p tinyPlan) Needs(purl string) bool { return p[purl] != "" }

func (p tinyPlan) Compose(tree *treestore.Draft, units map[string]*treestore.Unit) error {
	tree.Mount(tinyTraits.Installed)
	for purl, files := range units {
		for name := range files.Names() {
			tree.Link(tinyTraits.Installed+"/"+p[purl]+"/"+name, files, name)
		}
	}
	return nil
}

type tinyRegistry struct{ ecosystem.Remote }

func (tiny) Registry(remote ecosystem.Remote) ecosystem.Registry { return tinyRegistry{remote} }

func (tinyRegistry) Pin(ask ecosystem.Ask) *ecosystem.Pin {
	return ecosystem.RegistryPin("tiny", ask.Name, ask.Version, "")
}

func (r tinyRegistry) Resolve(ctx context.Context, pins []*ecosystem.Pin) error {
	for _, pin := range pins {
		address := pin.Source + tiny{}.Path(pin.Package)
		sum, err := r.Document(ctx, address+".sum")
		if err != nil {
			return err
		}
		pin.Listed = &ecosystem.Listing{Package: manifest.Package{URL: address, Digest: manifest.Digest(sum), Published: time.Unix(1e9, 0)}}
	}
	return nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// quietClient is a gate's client that notes nothing.
type quietClient struct{}

func (quietClient) Listed(string)                {}
func (quietClient) Fetched(string)               {}
func (quietClient) RefusedPackage(string, error) {}

func (quietClient) Remedy(eco ecosystem.Ecosystem, ask ecosystem.Ask) string {
	return eco.Remedy(ecosystem.Want{Ask: ask})
}

func TestANewEcosystemGoesFromALockfileToASnapshotAndTheGate(t *testing.T) {
	entry := testregistry.Entry{Content: "hello"}
	entry.Name = "top/greeting"
	tarball := testregistry.Pack(entry)
	files := map[string][]byte{"/left/1.2.3": tarball, "/left/1.2.3.sum": []byte(manifest.Sum(tarball))}
	source := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { w.Write(files[r.URL.Path]) }))
	defer source.Close()
	t.Setenv("TINY_REGISTRY", source.URL)

	dir := t.TempDir()
	state := t.TempDir()
	t.Cleanup(func() { durable.RemoveAll(state) }) // snapshots are read-only
	repo := must(trust.Create(state + "/trust"))
	signed := must(policy.Parse("sandbox.hcl", repo.Policy()))
	sources := &fetch.Sources{Store: must(treestore.Open(state + "/store")), Policy: signed}
	check := func(sum string) (*approve.Checker, *ecosystem.Request, error) {
		request := must(sample{ecosystem: "tiny", file: "tiny.lock"}.read(dir, "tiny 1\nleft 1.2.3 "+sum+"\n"))
		request.Name = "project"
		checker := must(approve.New(approve.Options{
			Repo: repo, Policy: signed, Store: sources.Store, Ecosystem: tiny{}, Config: must(sources.Config(tiny{}, dir)),
			Dir: dir, FilesDir: dir, HistoryDir: state + "/history",
			Rebuilds: func(context.Context, manifest.Package) ([]manifest.Evidence, error) { return nil, nil },
		}))
		return checker, request, checker.Check(t.Context(), request, request.Pins, func(int, int) {})
	}
	if _, _, err := check(sum256); !problem.Refused(err) {
		t.Fatalf("a digest that the source does not list: %v", err)
	}
	checker, request, err := check(manifest.Sum(tarball).Hex())
	if err != nil {
		t.Fatal(err)
	}
	facts, _, err := checker.Conclude(request)
	if err != nil {
		t.Fatal(err)
	}
	facts.Created = time.Now()
	facts.Expires = facts.Created.Add(time.Hour)
	verified := must(must(repo.Approve(&facts)).Manifest(request.Key))

	snapshot := must(compose.Composer{Sources: sources}.Snapshot(t.Context(), verified, dir))
	defer snapshot.Close()
	if got := must(os.ReadFile(filepath.Join(snapshot.Dir(), "tiny_modules/left/greeting"))); string(got) != "hello" {
		t.Errorf("the snapshot has %q", got)
	}

	stock := gate.Stock{Manifest: verified, Open: func(ctx context.Context, m *manifest.Verified, p manifest.Package) (io.ReadSeekCloser, error) {
		return must(sources.Packages(tiny{}, dir)).Open(ctx, m, p)
	}}
	catalog := must(gate.NewApproved(tiny{}, []gate.Stock{stock}, func(*manifest.Verified, manifest.Package) error { return nil }))
	for path, want := range map[string]string{"/left/1.2.3": "200 " + string(tarball), "/left/1.2.4": "403 provgate: refused left@1.2.4"} {
		w := httptest.NewRecorder()
		gate.Service{Ecosystem: tiny{}}.Deliver(w, httptest.NewRequest(http.MethodGet, path, nil), catalog, tiny{}.Route(source.URL, path), quietClient{})
		if got := fmt.Sprint(w.Code, " ", w.Body); !strings.HasPrefix(got, want) {
			t.Errorf("%s: %q", path, got)
		}
	}
}

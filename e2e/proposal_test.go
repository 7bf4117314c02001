//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/manifest"
)

// proposals returns the files that a refusal asks to pass on.
func (r result) proposals() (files []string) {
	r.w.Helper()
	for line := range strings.Lines(r.refused("for now").stderr) {
		if _, file, found := strings.Cut(line, "provgate trust sign "); found {
			files = append(files, strings.TrimSpace(file))
		}
	}
	return files
}

// forge writes a copy of a proposal in which the manifest has been edited.
func (w *world) forge(proposal string, edit func(*manifest.Manifest)) string {
	w.Helper()
	var file JSON
	w.check(json.Unmarshal([]byte(w.read(proposal)), &file))
	m, err := manifest.Decode([]byte(file["manifest"].(string)))
	w.check(err)
	edit(m)
	encoded, err := m.Encode()
	w.check(err)
	file["manifest"] = string(encoded)
	w.write(w.root+"/forged.json", reg.Encode(file))
	return w.root + "/forged.json"
}

// eachChange calls try with a way to change each value that lies in v. It goes by reflection, so a new field is covered.
func eachChange(t *testing.T, name string, v reflect.Value, try func(name string, change func())) {
	set := func(how string, to any) { try(name+how, func() { v.Set(reflect.ValueOf(to).Convert(v.Type())) }) }
	switch value := v.Interface().(type) {
	case manifest.Digest:
		set("", value.Algorithm()+":"+strings.Repeat("0", len(value.Hex())))
	case string:
		set("", value+"a")
	case bool:
		set("", !value)
	case time.Time:
		set(" earlier", value.AddDate(0, -2, 0).AddDate(max(2000-value.Year(), 0), 0, 0))
		set(" later", value.AddDate(0, 2, 0))
	case []byte:
		for how, plan := range changedPlans(t, value) {
			set(how, plan)
		}
	default:
		eachChangeWithin(t, name, v, try)
	}
}

func eachChangeWithin(t *testing.T, name string, v reflect.Value, try func(name string, change func())) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			eachChange(t, name+"."+v.Type().Field(i).Name, v.Field(i), try)
		}
	case reflect.Slice:
		if v.Len() == 0 {
			try(name+" invented", func() { v.Set(reflect.MakeSlice(v.Type(), 1, 1)) })
			return
		}
		try(name+" lengthened", func() { v.Set(reflect.Append(v, v.Index(0))) })
		try(name+" emptied", func() { v.SetZero() })
		eachChange(t, name+"[0]", v.Index(0), try)
	default:
		t.Fatalf("no way to change %s, which is a %s", name, v.Type())
	}
}

// changedPlans returns a plan with one more member, and with each of its texts changed in turn.
func changedPlans(t *testing.T, plan []byte) map[string][]byte {
	if len(plan) <= len("{}") {
		return map[string][]byte{" invented": []byte(`{"more":1}`)}
	}
	plans := map[string][]byte{" lengthened": append([]byte(`{"more":1,`), plan[1:]...)}
	decoder := json.NewDecoder(strings.NewReader(string(plan)))
	var members map[string]json.RawMessage
	if err := decoder.Decode(&members); err != nil {
		t.Fatal(err)
	}
	// These two are what the proposer asks for, like a lockfile, and the signer is shown them.
	delete(members, "commands")
	delete(members, "consulted")
	for name, member := range members {
		if last := strings.LastIndex(string(member), `"`); last > 0 {
			changed := string(member[:last]) + "a" + string(member[last:])
			plans["."+name] = []byte(strings.Replace(string(plan), `"`+name+`":`+string(member), `"`+name+`":`+changed, 1))
		}
	}
	return plans
}

// signsOnlyAsProposed has a signer refuse every change to each proposal, and then sign it unchanged.
func (w *world) signsOnlyAsProposed(proposals []string, args ...string) {
	w.Helper()
	sign := func(file string) result { return w.pg(append(slices.Clone(args), "trust", "sign", "--yes", file)...) }
	if len(proposals) == 0 {
		w.Fatal("nothing was proposed")
	}
	for _, proposal := range proposals {
		names := map[string]bool{}
		w.forge(proposal, func(m *manifest.Manifest) {
			eachChange(w.T, "", reflect.ValueOf(m).Elem(), func(name string, _ func()) { names[name] = true })
		})
		for _, wanted := range slices.Sorted(maps.Keys(names)) {
			forged := w.forge(proposal, func(m *manifest.Manifest) {
				var chosen func()
				eachChange(w.T, "", reflect.ValueOf(m).Elem(), func(name string, change func()) {
					if name == wanted {
						chosen = change
					}
				})
				chosen()
			})
			if r := sign(forged); r.status != 77 || !strings.Contains(r.stderr, "error: refused") {
				w.Errorf("with %s changed, signing ended with %d: %s", wanted, r.status, r.stderr)
			}
		}
		sign(proposal).ok().says("signed")
	}
}

func TestSignerRefusesEveryChangeToAProposal(t *testing.T) {
	t.Parallel()
	t.Run("lockfile", func(t *testing.T) {
		team := newTeam(newWorld(t), overHTTP)
		team.admin.lock(team.admin.public.Publish(scripted("left", "true")))
		team.ada.signsOnlyAsProposed(team.member.pg("approve", "--yes").proposals())
	})
	t.Run("lockfile with no publish times", func(t *testing.T) {
		team := newTeam(newWorld(t), overHTTP)
		team.admin.policy("approval {\n min_age = \"0s\"\n}\n")
		team.member.refresh().ok()
		team.admin.public.HideTimes()
		team.admin.lock(team.admin.publish("left"))
		team.ada.signsOnlyAsProposed(team.member.pg("approve", "--yes").proposals())
	})
	t.Run("download", func(t *testing.T) {
		team := newTeam(newWorld(t), overHTTP)
		team.admin.public.Put("/tool.bin", []byte("a tool"))
		team.ada.signsOnlyAsProposed(team.member.pg("approve", "--yes", "--download", team.admin.public.URL+"/tool.bin").proposals())
	})
	t.Run("recorded tool", func(t *testing.T) {
		testenv.Need(t, "npm")
		team := newTeam(newWorld(t), overHTTP)
		team.admin.public.Publish(pkg{Name: "tool", Fields: JSON{"bin": JSON{"tool": "index.js"}}})
		team.ada.signsOnlyAsProposed(team.member.pg("approve", "--yes", "--manifest", "tool", "--", "npm", "pack", "tool").proposals())
	})
	t.Run("image", func(t *testing.T) {
		s := newShipyard(t)
		team := newTeam(s.world, overHTTP)
		s.demand(s.keyLine("ci"))
		app := s.signed("acme/app:1", uniqueImage())
		team.member.refresh().ok()
		team.ada.signsOnlyAsProposed(team.member.approveImage(app.ref).proposals())
	})
	t.Run("plugin archive", func(t *testing.T) {
		team := newTeam(newWorld(t), overHTTP)
		key := publisherKey()
		team.admin.policy("%s", signedBlock(key))
		archive := team.admin.signArchive(team.admin.shellArchive("tool.tgz"), key)
		team.ada.signsOnlyAsProposed(team.admin.addPlugin("tool", archive).proposals(), "-C", filepath.Dir(archive))
	})
}

// Each signature of a plugin's packages runs npm.
func TestSlowSignerRefusesEveryChangeToAPluginsPackages(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "npm")
	for _, kind := range []string{"release", "archive"} {
		t.Run(kind, func(t *testing.T) {
			team := newTeam(newWorld(t), overHTTP)
			scan := team.admin.public.Publish(pkg{Name: "scan", Fields: JSON{"bin": "index.js"}})
			tarball := team.admin.download("scan.tgz", scan.Tarball)
			source := map[string]string{"release": "pkg:npm/scan", "archive": tarball}[kind]
			team.ada.signsOnlyAsProposed(team.admin.addPlugin("scan", source).proposals(), "-C", filepath.Dir(tarball))
		})
	}
}

func TestSignerConfirmsWhatARecordedBuildWasTold(t *testing.T) {
	w := mavenWorld(t, "mvn")
	team := newTeam(w, overHTTP)
	w.public.POM(release{Name: "org.left/base"}, "pom")
	w.public.Put(reg.Maven+"/org/left/base/maven-metadata.xml",
		[]byte("<metadata><versioning><versions><version>1.0</version></versions></versioning></metadata>"))
	w.write("pom.xml", "<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId><version>1</version>"+
		"<parent><groupId>org.left</groupId><artifactId>base</artifactId><version>[1.0,2.0)</version><relativePath/></parent></project>")
	proposal := team.member.pg(append([]string{"approve", "--yes", "--"}, validate...)...).proposals()[0]

	denied := w.forge(proposal, func(m *manifest.Manifest) {
		m.Plan = []byte(strings.Replace(string(m.Plan), `"documents":`, `"absent":["org.left/base/1.0/base-1.0.pom"],"documents":`, 1))
	})
	team.ada.pg("trust", "sign", "--yes", denied).refused("is not what this machine finds")
	disguised := w.forge(proposal, func(m *manifest.Manifest) { m.Packages[0].File = "../../../../com/acme/lib/1.0/lib-1.0.pom" })
	team.ada.pg("trust", "sign", "--yes", disguised).refused("no client could have asked")
	w.neverAsked(w.public, "acme")
	team.bo.pg("trust", "sign", "--yes", proposal).ok().says("mvn -B -C validate")
	team.ada.signsOnlyAsProposed([]string{proposal})
}

func TestDownloadCannotBeSignedAsARegistrysPackage(t *testing.T) {
	w := newWorld(t)
	team := newTeam(w, overHTTP)
	w.public.Put("/tool.bin", []byte("a tool"))
	proposal := team.member.pg("approve", "--yes", "--download", w.public.URL+"/tool.bin").proposals()[0]
	forged := w.forge(proposal, func(m *manifest.Manifest) {
		m.Ecosystem = "npm"
		m.Packages[0].PURL = "pkg:npm/acme-lib@1.0.0"
		m.Packages[0].Name = "acme-lib"
		m.Packages[0].Version = "1.0.0"
		m.Packages[0].Evidence = []manifest.Evidence{{Kind: manifest.Attested, Repository: "https://git.acme.test/acme/lib"}}
	})
	team.ada.pg("trust", "sign", "--yes", forged).refused("is not what this machine finds")
}

func TestOldProposalCannotReplaceANewerApproval(t *testing.T) {
	w := newWorld(t)
	team := newTeam(w, overHTTP)
	address := w.public.URL + "/tool.bin"
	signed := func(content string) string {
		w.public.Put("/tool.bin", []byte(content))
		proposal := fmt.Sprint(w.root, "/", content, ".json")
		team.ada.pg("approve", "--yes", "--download", address, "--proposal", proposal).refused("1 more approver")
		w.write(proposal+".half", w.read(proposal))
		team.bo.pg("trust", "sign", "--yes", proposal).ok()
		return proposal
	}
	older := signed("older")
	newer := signed("newer")
	w.write(w.root+"/z.json", w.read(older))
	w.pg("trust", "publish", newer, w.root+"/z.json").refused("a newer approval")
	w.pg("trust", "publish", newer).ok()
	w.pg("trust", "publish", older).refused("a newer approval")
	w.pg("trust", "publish", newer).ok()

	ahead := w.forge(newer, func(m *manifest.Manifest) {
		m.Created = m.Created.Add(30 * time.Minute)
		m.Expires = m.Expires.Add(30 * time.Minute)
	})
	team.bo.pg("trust", "sign", "--yes", ahead).refused("still to come")

	w.public.Put("/tool.bin", []byte("older"))
	team.bo.pg("trust", "sign", "--yes", older+".half").refused("a newer approval")
}

func TestHonestProposalSurvivesANewRelease(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	team := newTeam(w, overHTTP)
	w.policy("approval {\n min_age = \"0s\"\n}\n")
	w.publish("helper")
	w.public.Publish(pkg{Name: "scan", Fields: JSON{"bin": "index.js", "dependencies": JSON{"helper": "^1.0.0"}}})
	proposal := w.addPlugin("scan", "pkg:npm/scan").proposals()[0]
	w.public.Publish(pkg{Name: "helper", Version: "1.1.0", Age: -2 * time.Second})
	team.ada.pg("trust", "sign", "--yes", proposal).ok().says("helper@1.0.0")
}

func TestProjectThatNoFileNamesIsSignedInAFolderOfAnyName(t *testing.T) {
	w := newWorld(t)
	team := newTeam(w, overHTTP)
	left := w.publish("left")
	for _, dir := range []string{w.project, w.home + "/review"} {
		w.write(dir+"/package.json", `{"dependencies": {"left": "1.0.0"}}`)
		w.write(dir+"/package-lock.json", reg.Encode(JSON{"lockfileVersion": 3, "packages": JSON{"": JSON{}, "node_modules/left": left.Locked()}}))
	}
	proposal := team.member.pg("approve", "--yes").proposals()[0]
	team.ada.pg("-C", w.home+"/review", "trust", "sign", "--yes", proposal).ok().says("app has 1 package")
}

func TestHonestProposalSurvivesAnotherApprovalOfItsPackage(t *testing.T) {
	w := newWorld(t)
	team := newTeam(w, overHTTP)
	left := w.publish("left")
	right := w.publish("right")
	w.lock(left, right)
	waiting := team.member.pg("approve", "--yes").proposals()[0]
	w.lockWith(nil, JSON{"node_modules/left": left.Locked(JSON{"resolved": "https://mirror.test/left/-/left-1.0.0.tgz"})}, left)
	team.approve(team.ada, team.bo)
	w.lock(left, right)
	team.ada.pg("trust", "sign", "--yes", waiting).ok()
}

func TestRecordedToolOfEveryEcosystemCanBeSigned(t *testing.T) {
	t.Parallel()
	sign := func(w *world, command ...string) {
		team := newTeam(w, overHTTP)
		proposal := team.member.pg(append([]string{"approve", "--yes", "--manifest", "tool", "--"}, command...)...).proposals()[0]
		team.ada.pg("trust", "sign", "--yes", proposal).ok().says("1 more approver")
	}
	t.Run("pypi", func(t *testing.T) {
		w := pythonWorld(t)
		w.public.Wheel(release{Name: "tool"})
		sign(w, "python3", "-m", "pip", "download", "tool")
	})
	t.Run("golang", func(t *testing.T) {
		w := goWorld(t)
		w.public.Module(release{Name: "acme.test/tool", Version: "v1.0.0"})
		sign(w, "go", "mod", "download", "acme.test/tool@v1.0.0")
	})
	t.Run("cargo", func(t *testing.T) {
		w, _ := cargoWorld(t, `tool = "1"`)
		w.public.Crate(release{Name: "tool", Version: "1.0.0"})
		sign(w, "cargo", "fetch")
	})
	t.Run("deb", func(t *testing.T) {
		w := aptWorld(t)
		w.aptSource("main", w.public, w.public.Archive(time.Hour, &release{Name: "hello"}))
		sign(w, "sh", "-c", aptDownload+"hello")
	})
}

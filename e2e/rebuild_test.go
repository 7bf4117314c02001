//go:build linux

package e2e

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

func TestRebuildNamesWhatDiffers(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "npm")
	w.write("package.json", `{"name": "scanner", "version": "1.0.0"}`)
	w.write("index.js", "module.exports = 1\n")
	first := w.commit()
	repack := func(change string) result {
		w.host("sh", "-ec", "rm -rf ../pack; mkdir ../pack; npm pack --silent --pack-destination ../pack; cd ../pack; "+change).ok()
		return w.pg("rebuild", "../pack/scanner-1.0.0.tgz", "--source", "file://"+w.project+"@"+first)
	}
	const unpack, pack = "tar xf *.tgz; ", "; tar czf scanner-1.0.0.tgz package"
	repack("true").ok().prints("identical")
	repack(unpack+"touch package/*"+pack).ok().prints("equivalent", "modification times")
	repack(unpack+"echo 'steal()' > package/setup.js"+pack).exits(77).prints("different", "added      package/setup.js").never("signed")
	repack(unpack+"rm package/README; echo 'steal()' >> package/index.js"+pack).exits(77).prints("missing    package/README", "changed    package/index.js", "steal()")

	w.recipe(`echo "built at $(date -u +%FT%T.%NZ)" > out/stamped`)
	w.commit()
	w.pg("build").ok()
	w.write("README", "changed")
	w.commit()
	w.pg("rebuild", "dist/stamped").exits(77).prints("built at", "SOURCE_DATE_EPOCH", "source was sha256:", "commit was")
	w.pg("rebuild", "dist/stamped", "--source", "file://"+w.project).exits(2).says("URL@COMMIT")
}

// inTotoVerify runs the reference implementation on what --export wrote.
func (w *world) inTotoVerify(dir string) result {
	w.Helper()
	testenv.Need(w.T, "in-toto-verify")
	keys := "--verification-keys policy.pub"
	if !strings.Contains(w.host("in-toto-verify", "--help").stdout, "--verification-keys") {
		keys = "--key-types ed25519 --layout-keys policy.json" // before version 2, it reads Ed25519 keys only in its own form
	}
	return w.host("sh", "-c", "cd "+dir+" && in-toto-verify -v --layout root.layout "+keys)
}

func TestPolicyDemandsIndependentRebuilders(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "cosign")
	ada, bo, outsider := w.colleague("ada"), w.colleague("bo"), w.colleague("outsider")
	w.pg("trust", "init", w.root+"/trust").ok()
	w.pg("trust", "rotate", "artifact", "--add", ada.newKey("ada"), "--add", bo.newKey("bo")).ok()
	w.policy("builds {\n rebuilds = 2\n}")
	w.recipe("cp README out/tool")
	w.pg("build").ok()
	for _, person := range []*world{w, outsider, ada, bo} {
		w.pg("verify", "dist/tool").refused("2 independent rebuilds")
		if person == ada || person == bo {
			person.pg("trust", "follow", w.root+"/trust", "--root", w.firstRoot()).ok()
		}
		person.pg("rebuild", "dist/tool").ok().prints("signed")
	}
	w.pg("verify", "--export", "../chain", "dist/tool").ok().prints("build, rebuild", "rebuilt by")
	outsider.pg("verify", "dist/tool").refused("no artifact key signed it")
	w.inTotoVerify("../chain").ok()
	w.check(os.Remove(w.glob(w.home + "/chain/rebuild.*")[0]))
	w.inTotoVerify("../chain").exits(1).says("LinkNotFoundError", "rebuild")

	builder, _, _ := strings.Cut(strings.Replace(w.pg("trust", "status", "--pem", "artifact").ok().stdout, "-\n-", "-\n\x00-", 1), "\x00")
	w.write("../artifact.pub", builder)
	w.write("../policy.pub", w.pg("trust", "status", "--pem", "policy").ok().stdout)
	cosign := strings.Fields("verify-blob-attestation --key ../artifact.pub --type slsaprovenance1 --insecure-ignore-tlog --bundle dist/tool.intoto.jsonl dist/tool")
	w.staysOnLoopback()
	w.host("cosign", cosign...).ok()
	w.pg("verify", "--key", "../artifact.pub", "dist/tool").ok()
	w.pg("verify", "--key", "../policy.pub", "dist/tool").refused("no key has two duties")
	w.write("dist/tool", "altered")
	w.host("cosign", cosign...).exits(1).says("does not match any digest")
	w.pg("verify", "dist/tool").refused("about other bytes")
}

func TestApprovalCanDemandARebuild(t *testing.T) {
	w := newWorld(t)
	left := w.publish("left")
	w.lock(left)
	w.policy("package \"pkg:npm/left\" {\n evidence = [\"rebuilt\"]\n}")
	w.run("true").refused("rebuilt evidence")
	source := *w
	source.project = w.home + "/left"
	source.write("made", string(left.Tarball))
	source.write("../left.tgz", string(left.Tarball))
	source.recipe("cp made out/left.tgz")
	source.pg("rebuild", "../left.tgz").ok()
	w.run("true").ok()
	w.pg("why", "left").ok().prints("rebuilt")

	var status struct {
		Trust struct {
			Roles map[string]struct{ Keys []string }
		}
	}
	w.pg("trust", "status", "--json").ok().decode(&status)
	w.pg(slices.Concat([]string{"trust", "rotate", "artifact", "--add", w.newKey("next"), "--remove"}, status.Trust.Roles["artifact"].Keys)...).ok()
	w.pg("run", "--", "true").refused("rebuilt evidence")
}

func TestBuildersOwnRebuildDoesNotCountForAPlugin(t *testing.T) {
	w := newWorld(t)
	w.write("tool", shellPlugin)
	w.recipe("install tool out/")
	w.pg("build").ok()
	w.pg("rebuild", "dist/tool").ok()
	w.policy("plugin \"tool\" {\n digest = \"sha256:%s\"\n rebuilds = 1\n}", sha256Of([]byte(shellPlugin)))
	w.addPlugin("tool", "dist/tool").refused("1 independent rebuild")
}

func TestRebuildLetsNeitherArtifactNorRemoteSourceChooseItsInputs(t *testing.T) {
	w := pythonWorld(t)
	w.public.Wheel(release{Name: "backend"})
	w.public.Wheel(release{Name: "extra"})
	w.write("fixture/provgate.build.hcl", `command = ["sh", "-c", "printf other > made"]`+"\n"+`outputs = ["made"]`)
	w.recipe("printf good > out/made", `requires = ["backend"]`)
	w.commit()
	claims, _ := json.Marshal(JSON{"subject": []JSON{{"name": "made"}}, "predicate": JSON{"buildDefinition": JSON{
		"buildType": "https://github.com/provgate/provgate/build/v1", "externalParameters": JSON{"directory": "fixture"},
		"internalParameters": JSON{"python": JSON{"extra": "1.0.0"}},
	}}})
	w.write("got/made", "other")
	w.write("got/made.intoto.jsonl", strings.ReplaceAll(reg.Encode(JSON{"dsseEnvelope": JSON{"payload": claims}}), "\n", ""))
	w.pg("rebuild", "--approve", "got/made").exits(77).prints("different").says("built in fixture")
	w.neverAsked(w.public, "extra")
	w.pg("rebuild", "got/made", "--source", w.project+"@HEAD#fixture").ok().prints("the folder fixture")

	w.write(".gitignore", "got\n")
	w.recipe("cp got/made out/", `inputs = ["got"]`)
	w.commit()
	w.pg("rebuild", "got/made").refused("would then match itself")
	w.pg("rebuild", "got/made", "--source", w.project+"@HEAD").refused("gets none of your files")
}

//go:build linux

package e2e

import (
	"encoding/base64"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	reg "github.com/provgate/provgate/internal/testregistry"
)

const registryPassword = "open-sesame"

// lockRegistry has it ask for a password.
func (s *shipyard) lockRegistry() {
	s.images.Intercept(func(rw http.ResponseWriter, r *http.Request) bool {
		if user, password, _ := r.BasicAuth(); user == "ada" && password == registryPassword {
			return false
		}
		rw.Header().Set("WWW-Authenticate", `Basic realm="acme"`)
		http.Error(rw, `{"errors": [{"code": "UNAUTHORIZED", "message": "authentication required"}]}`, http.StatusUnauthorized)
		return true
	})
}

func (s *shipyard) dockerLogin(password string) {
	s.write(s.home+"/.docker/config.json", reg.Encode(JSON{"auths": JSON{s.images.Host: JSON{"auth": base64.StdEncoding.EncodeToString([]byte("ada:" + password))}}}))
}

func TestImageNeedsABlockAndTheMostSpecificWins(t *testing.T) {
	s := newShipyard(t)
	app, release, foreign := s.signed("acme/app:1", uniqueImage()), s.signed("acme/release/app:1", uniqueImage()), s.signed("other/app:1", uniqueImage())
	s.verifyImage(app.ref).rejects(whyNoBlock)
	s.approveImage(app.ref).refused(whyNoBlock)
	s.policy("%s", s.block("acme/*", s.keyLine("ci"))+s.block("acme/release/*", s.keyLine("security")))
	s.verifyImage(app.ref).pins(app.pinned)
	s.verifyImage(foreign.ref).rejects(whyNoBlock)
	s.verifyImage(release.ref).rejects(whyOtherKey)
	s.verifyImage("--key", s.key("ci"), release.ref).pins(release.pinned)
	s.verifyImage(s.signWith("security", release).ref).pins(release.pinned)
}

func TestImageKeyHasNoOtherRole(t *testing.T) {
	s := newShipyard(t)
	s.demand(s.keyLine("ci"))
	for _, role := range []string{"root", "policy", "approver", "online"} {
		s.write(s.root+"/role.pub", s.pg("trust", "status", "--pem", role).ok().prints("BEGIN PUBLIC KEY").stdout)
		s.write(s.root+"/sandbox.hcl", s.block("acme/*", `key = file("role.pub")`))
		s.pg("policy", "apply", s.root+"/sandbox.hcl").refused(role+" key", "no key has two duties")
	}
}

func TestImageIndexCoversItsChildren(t *testing.T) {
	s := newShipyard(t)
	s.demand(s.keyLine("ci"))
	index, outsider := s.signed("acme/app:1", twoPlatforms()), s.push("acme/app:2", uniqueImage())
	var report struct {
		Images []struct {
			Reference, Pinned string
			Evidence          any
			Covers            []struct{ Digest string }
		}
	}
	answer := s.verifyImage("--json", index.ref).ok()
	answer.decode(&report)
	if len(report.Images) != 1 || report.Images[0].Reference != index.ref || report.Images[0].Pinned != index.pinned || report.Images[0].Evidence == nil {
		answer.fail("want the reference, its pin and evidence")
	}
	for _, child := range index.Children {
		if !slices.ContainsFunc(report.Images[0].Covers, func(covered struct{ Digest string }) bool { return covered.Digest == child.Digest() }) {
			answer.fail("want it to cover %s", child.Digest())
		}
	}

	child := "@" + index.Children[1].Digest()
	s.verifyImage(index.name + child).rejects(whyUnsigned)
	s.verifyImage(index.ref + child).pins(index.name + child)
	s.verifyImage(index.ref + "@" + outsider.Digest()).rejects(whyUnsigned)
	s.approveImage(index.ref).ok()
	s.verifyImage(index.name + child).pins(index.name + child)
	s.verifyImage(outsider.pinned).rejects(whyUnsigned)
	s.pg("revoke", index.ref).ok()
	s.pg("revoke", "--list").ok().prints(index.Children[0].Digest(), index.Children[1].Digest())
	s.pg("revoke", "--undo", index.ref).ok()
	s.verifyImage(index.name + child).pins(index.name + child)
}

func TestImageManifestMustMatchItsDigest(t *testing.T) {
	s := newShipyard(t)
	app := s.signed("acme/app:1", uniqueImage())
	s.substitute(app.Blob, uniqueImage().Blob)
	s.verifyImage("--key", s.key("ci"), app.pinned).rejects(app.Digest())
}

func TestImageRegistryThatFailsIsNoRefusal(t *testing.T) {
	s := newShipyard(t)
	s.demand(s.keyLine("ci"))
	app := s.signed("acme/app:1", uniqueImage())
	s.verifyImage(app.name + ":absent").exits(125).says(":absent")
	s.images.Intercept(func(rw http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, ".sig") {
			return false
		}
		rw.WriteHeader(http.StatusForbidden)
		return true
	})
	s.verifyImage(app.ref).exits(125).says("denied access")
	s.takeDown(s.images.Server)
	s.verifyImage(app.ref).exits(125).says(s.images.Host, "connection refused")
}

func TestImageTakesDockersCredentials(t *testing.T) {
	s := newDockerShipyard(t)
	s.demand(s.keyLine("ci"))
	app := s.signed("acme/app:1", uniqueImage())
	s.lockRegistry()
	s.verifyImage(app.ref).exits(125).says("denied access")
	s.dockerLogin("guess")
	s.verifyImage(app.ref).exits(125).says("denied access").never("guess")
	s.dockerLogin(registryPassword)
	s.verifyImage(app.ref).pins(app.pinned).never(registryPassword)

	helper := s.root + "/helpers/docker-credential-acme"
	s.write(helper, "#!/bin/sh\necho '{\"Username\": \"ada\", \"Secret\": \""+registryPassword+"\"}'\n")
	s.check(os.Chmod(helper, 0o755))
	s.write(s.home+"/.docker/config.json", reg.Encode(JSON{"credHelpers": JSON{s.images.Host: "acme"}}))
	s.env = append(s.env, s.env[0]+":"+s.root+"/helpers")
	s.verifyImage(app.ref).pins(app.pinned)
}

func TestImagesThatAFileNames(t *testing.T) {
	s := newShipyard(t)
	s.demand(s.keyLine("ci"))
	base, db, job := s.signed("acme/base:1", uniqueImage()), s.signed("acme/db:1", uniqueImage()), s.signed("acme/job:1", uniqueImage())
	s.write("Dockerfile", "FROM "+base.ref+" AS build\nFROM scratch\nCOPY --from=build /a /a\n")
	s.write("compose.yaml", "services:\n  db:\n    image: "+db.ref+"\n")
	pod := "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - image: " + job.pinned + "\n  initContainers:\n  - image: "
	s.write("pod.yaml", pod+db.ref+"\n")
	s.verifyImage("-f", "Dockerfile", "-f", "compose.yaml").pins(base.pinned, db.pinned)
	s.host("sh", "-c", "provgate image verify -f - < pod.yaml").pins(job.pinned, db.pinned)

	unsigned := s.push("acme/setup:1", uniqueImage())
	s.write("pod.yaml", pod+unsigned.ref+"\n")
	s.verifyImage("-f", "pod.yaml").refused(unsigned.name, whyUnsigned)
}

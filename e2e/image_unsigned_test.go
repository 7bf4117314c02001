//go:build linux

package e2e

import (
	"testing"
)

func TestUnsignedImageIsAllowedByItsDigestAlone(t *testing.T) {
	s := newShipyard(t)
	s.demand(s.keyLine("ci"))
	base, other := s.push("base/os:1", probeImage(s.world, "first")), s.push("base/os:2", uniqueImage())
	s.verifyImage(base.ref).refused(whyNoBlock).followHint("to allow it unsigned")
	s.verifyImage(base.ref).pins(base.pinned).says("without a signature")
	s.verifyImage("--key", s.key("ci"), base.ref).refused(whyUnsigned).never("allow")
	s.verifyImage(other.ref).rejects("allows only other digests", "allow unsigned:"+other.pinned)
	s.approveImage(base.ref).ok()
	s.release(base.ref).ok().prints("first")

	// The same bytes under another name need a grant of their own, which leaves that name's signers as they were.
	copied, signed := s.push("acme/app:1", base.Image), s.signed("acme/app:2", uniqueImage())
	s.verifyImage(copied.ref).refused(whyUnsigned, "allow unsigned:"+copied.pinned)
	s.pg("allow", "unsigned:"+copied.pinned).ok().says("widened:  the image " + copied.pinned + " needs no signature").never("narrowed")
	s.verifyImage(copied.ref, signed.ref).pins(copied.pinned, signed.pinned)

	s.pg("revoke", base.Digest()).ok()
	s.verifyImage(base.ref).rejects("was revoked")
	s.release(base.ref).refused("was revoked")
	s.pg("revoke", "--undo", base.Digest()).ok()
	s.policy("%s", s.block("base/os", `unsigned = ["`+other.Digest()+`"]`))
	s.release(base.ref).refused("allows only other digests")
}

func TestImageVerifyTakesAFolderAndKeepsThePasses(t *testing.T) {
	s := newShipyard(t)
	s.demand(s.keyLine("ci"))
	app, base, unsigned := s.signed("acme/app:1", uniqueImage()), s.signed("acme/base:1", uniqueImage()), s.push("acme/app:2", uniqueImage())
	pod := func(image string) string {
		return "\ufeffapiVersion: v1\r\nkind: Pod\r\nspec: {containers: [{image: '" + image + "'}]}\r\n"
	}
	for name, content := range map[string]string{
		"k8s/pod.yaml": pod(app.ref), "k8s/service.yml": "{apiVersion: v1, kind: Service}", "k8s/empty.yaml": "",
		"compose.yaml": "services: {app: {build: {context: ., args: {BASE: '" + base.ref + "'}}}}", "Dockerfile": "ARG BASE\nFROM $BASE\n",
		"settings.json": "{ // no image\n}", "settings.yaml": "debug: true", "dockerfile.go": "package main", ".old/pod.yaml": pod(unsigned.ref),
	} {
		s.write("deploy/"+name, content)
	}
	s.verifyImage("-f", "deploy").pins(app.pinned, base.pinned)

	s.write("deploy/k8s/broken.yaml", "kind: [")
	s.verifyImage("-f", "deploy").exits(125).says("broken.yaml").prints(app.pinned)
	s.write("deploy/k8s/more/pod.yaml", pod(unsigned.ref))
	var report struct {
		Images []struct{ Pinned string }
		Errors []struct{ Refused bool }
	}
	answer := s.verifyImage("--json", "-f", "deploy").refused("deploy/k8s/more/pod.yaml:3", whyUnsigned)
	answer.decode(&report)
	if len(report.Images) != 2 || len(report.Errors) != 2 || !report.Errors[0].Refused || report.Errors[1].Refused {
		answer.fail("want two passes, a refusal and a failure")
	}
	s.write("docs/README", "")
	s.verifyImage("-f", "docs").exits(125).says("no file in it names an image")
}

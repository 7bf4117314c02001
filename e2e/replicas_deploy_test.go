//go:build linux

package e2e

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"
)

type replicaProbe struct {
	HTTPGet struct{ Path string } `yaml:"httpGet"`
}

type replicaPod struct {
	Init       []struct{ Args []string } `yaml:"initContainers"`
	Containers []struct {
		Args      []string
		Startup   replicaProbe `yaml:"startupProbe"`
		Liveness  replicaProbe `yaml:"livenessProbe"`
		Readiness replicaProbe `yaml:"readinessProbe"`
	}
}

func replicaDeployed(w *world) (pod replicaPod) {
	manifests, err := os.ReadFile("../deploy/kubernetes.yaml")
	w.check(err)
	for decoder := yaml.NewDecoder(bytes.NewReader(manifests)); ; {
		var object struct {
			Kind string
			Spec struct{ Template struct{ Spec replicaPod } }
		}
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return pod
		}
		if w.check(err); object.Kind == "Deployment" {
			pod = object.Spec.Template.Spec
		}
	}
}

func TestReplicaStartsWithTheKubernetesArguments(t *testing.T) {
	w := newWorld(t)
	store, left := newObjectStore(t), w.publish("left")
	root := replicaTeam(w, left)
	trust := httptest.NewServer(http.FileServer(http.Dir(w.state + "-trust")))
	t.Cleanup(trust.Close)
	issuer := httptest.NewTLSServer(nil)
	t.Cleanup(issuer.Close)
	key, err := x509.MarshalPKCS8PrivateKey(issuer.TLS.Certificates[0].PrivateKey)
	w.check(err)
	const token = "a-token-for-the-test"
	w.write(w.root+"/secrets/tokens/tokens", "ci "+token+"\n")
	w.write(w.root+"/secrets/tls/tls.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw})))
	w.write(w.root+"/secrets/tls/tls.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	filled := func(args []string) []string {
		return strings.Split(strings.NewReplacer("$(TRUST)", trust.URL, "$(TRUST_ROOT)", root, "$(STORE)", store.location("mirror"),
			"=/secrets/", "="+w.root+"/secrets/", "=:8443", "=127.0.0.1:0").Replace(strings.Join(args, "\n")), "\n")
	}

	// The image has no other program, no home and no project.
	container := replicaMachine(w, "container", append(store.env, "PATH="+binDir, "HOME="+w.root+"/none")...)
	container.project = w.root + "/secrets"
	pod := replicaDeployed(w)
	container.pg(filled(pod.Init[0].Args)...).ok()
	mirror := pod.Containers[0]
	r := replicaServe(container, filled(mirror.Args)...)
	r.client = issuer.Client()
	for path, want := range map[string]int{
		mirror.Startup.HTTPGet.Path: 200, mirror.Liveness.HTTPGet.Path: 200, mirror.Readiness.HTTPGet.Path: 200, replicaPath(left): 401,
	} {
		if status, _, err := r.get(path); status != want {
			t.Fatalf("%q without a token: status %d, %v", path, status, err)
		}
	}
	r.token = token
	r.serves(left)
	w.check(r.cmd.Process.Signal(syscall.SIGTERM))
	w.check(r.cmd.Wait())
}

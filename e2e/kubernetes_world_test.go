//go:build linux

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

// A cluster is a real API server with its etcd. It has no controllers and no nodes.
type cluster struct {
	w      *world
	url    string
	client *http.Client
}

const clusterToken = "token-of-the-clusters-admin"

// daemon runs a program until the test ends, and shows the end of its output if the test fails.
func (w *world) daemon(program string, args ...string) {
	cmd := w.command(program, args...)
	var output strings.Builder
	cmd.Stderr = &output
	w.check(cmd.Start())
	w.Cleanup(func() {
		cmd.Process.Kill()
		cmd.Wait()
		if w.Failed() {
			w.Logf("%s: %s", program, output.String()[max(output.Len()-1500, 0):])
		}
	})
}

// startCluster returns before it is ready. The API server shows the mirror's token to webhooks at these addresses.
func (w *world) startCluster(webhooks ...string) *cluster {
	testenv.Need(w.T, "etcd", "kube-apiserver", "kubectl")
	dir := w.root + "/cluster"
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	w.check(err)
	encoded, err := x509.MarshalECPrivateKey(key)
	w.check(err)
	w.write(dir+"/accounts.pem", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded})))
	w.write(dir+"/tokens.csv", clusterToken+",admin,1,system:masters\n")
	var users []JSON
	for _, address := range webhooks {
		users = append(users, JSON{"name": address, "user": JSON{"token": mirrorToken}})
	}
	w.write(dir+"/webhooks.kubeconfig", reg.Encode(JSON{"apiVersion": "v1", "kind": "Config", "users": users}))
	settings := JSON{"apiVersion": "apiserver.config.k8s.io/v1", "kind": "WebhookAdmissionConfiguration", "kubeConfigFile": dir + "/webhooks.kubeconfig"}
	w.write(dir+"/admission.json", reg.Encode(JSON{"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": []JSON{
		{"name": "MutatingAdmissionWebhook", "configuration": settings}, {"name": "ValidatingAdmissionWebhook", "configuration": settings},
	}}))
	w.write(dir+"/audit.json", `{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata", "namespaces": ["default"]}]}`)

	etcd, peer, port := "http://127.0.0.1:"+freePort(w), "http://127.0.0.1:"+freePort(w), freePort(w)
	w.daemon("etcd", "--data-dir", dir+"/etcd", "--unsafe-no-fsync", "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	w.daemon("kube-apiserver", "--etcd-servers", etcd, "--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--secure-port", port,
		"--cert-dir", dir, "--token-auth-file", dir+"/tokens.csv", "--endpoint-reconciler-type", "none",
		"--service-cluster-ip-range", "10.96.0.0/24", "--service-account-issuer", "https://cluster.test",
		"--service-account-key-file", dir+"/accounts.pem", "--service-account-signing-key-file", dir+"/accounts.pem",
		"--disable-admission-plugins", "ServiceAccount", "--admission-control-config-file", dir+"/admission.json",
		"--feature-gates", "ImageVolume=true", "--audit-policy-file", dir+"/audit.json", "--audit-log-path", dir+"/audit.log")
	// The server makes its own certificate.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	return &cluster{w, "https://127.0.0.1:" + port, &http.Client{Timeout: time.Minute, Transport: transport}}
}

// ask returns the body as the output, and the warnings as the errors. A PATCH is a strategic merge.
func (c *cluster) ask(method, path string, object JSON) result {
	answer := result{w: c.w, args: []string{"", method, path}}
	request, _ := http.NewRequest(method, c.url+path, strings.NewReader(reg.Encode(object)))
	request.Header.Set("Authorization", "Bearer "+clusterToken)
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/strategic-merge-patch+json")
	}
	response, err := c.client.Do(request)
	if err != nil {
		answer.stderr = err.Error()
		return answer
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	answer.stdout, answer.stderr, answer.status = string(body), strings.Join(response.Header.Values("Warning"), "\n"), response.StatusCode
	return answer
}

func (c *cluster) kubectl(args ...string) result {
	c.w.Helper()
	return c.w.host("kubectl", append([]string{"--server", c.url, "--token", clusterToken, "--insecure-skip-tls-verify"}, args...)...)
}

// install applies the shipped configuration, with the mirror's address in place of its Service.
func (c *cluster) install(m *servedMirror) {
	c.w.Helper()
	shipped, err := os.ReadFile("../deploy/admission.yaml")
	c.w.check(err)
	filled := regexp.MustCompile(`service: \{namespace: provgate, name: provgate, path: (\S+)\}`).ReplaceAllString(string(shipped), "url: "+m.url+"$1")
	c.w.write("admission.yaml", strings.ReplaceAll(filled, "CA_BUNDLE", base64.StdEncoding.EncodeToString([]byte(c.w.read(c.w.root+"/cert.pem")))))
	c.kubectl("apply", "-f", "admission.yaml").ok()
}

const podsPath = "/api/v1/namespaces/default/pods"

func containersOf(name, image string) []JSON { return []JSON{{"name": name, "image": image}} }

func podOf(image string) JSON {
	return JSON{"metadata": JSON{"generateName": "app-"}, "spec": JSON{"containers": containersOf("app", image)}}
}

// A workload is an object, and the path at which it is created.
type workload struct {
	path   string
	object JSON
}

// workloadsOf has the image in every place that can hold one. The pods that hold it elsewhere have beside as their container.
func workloadsOf(image, beside string) map[string]workload {
	labels := JSON{"image": "app"} // which is no image
	template := func(restart string) JSON {
		return JSON{"metadata": JSON{"labels": labels}, "spec": JSON{"containers": containersOf("app", image), "restartPolicy": restart}}
	}
	at := func(group, resource, key string, value JSON) workload {
		return workload{group + "/v1/namespaces/default/" + resource, JSON{"metadata": JSON{"generateName": "app-"}, key: value}}
	}
	selected := JSON{"selector": JSON{"matchLabels": labels}, "template": template("Always")}
	job := JSON{"template": template("Never")}
	return map[string]workload{
		"Pod":            {podsPath, podOf(image)},
		"init container": at("/api", "pods", "spec", JSON{"containers": containersOf("app", beside), "initContainers": containersOf("init", image)}),
		"image volume": at("/api", "pods", "spec", JSON{"containers": containersOf("app", beside), "volumes": []JSON{
			{"name": "disk", "rbd": JSON{"monitors": []string{"ceph.test"}, "image": "disk"}}, {"name": "data", "image": JSON{"reference": image}},
		}}),
		"PodTemplate":           at("/api", "podtemplates", "template", template("Always")),
		"ReplicationController": at("/api", "replicationcontrollers", "spec", JSON{"selector": labels, "template": template("Always")}),
		"ReplicaSet":            at("/apis/apps", "replicasets", "spec", selected),
		"Deployment":            at("/apis/apps", "deployments", "spec", selected),
		"StatefulSet":           at("/apis/apps", "statefulsets", "spec", selected),
		"DaemonSet":             at("/apis/apps", "daemonsets", "spec", selected),
		"Job":                   at("/apis/batch", "jobs", "spec", job),
		"CronJob":               at("/apis/batch", "cronjobs", "spec", JSON{"schedule": "@daily", "jobTemplate": JSON{"spec": job}}),
	}
}

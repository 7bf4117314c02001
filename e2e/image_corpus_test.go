//go:build linux && corpus

package e2e

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

// corpusLayout writes what cosign save would, from a folder with a manifest and its signatures.
func corpusLayout(w *world, dir string) string {
	put := func(content, kind string) reg.Blob {
		blob := reg.Blob{Content: []byte(content), Annotations: map[string]string{"kind": "dev.cosignproject.cosign/" + kind}}
		var typed struct{ MediaType string }
		json.Unmarshal(blob.Content, &typed)
		blob.MediaType = typed.MediaType
		w.write("layout/blobs/"+strings.Replace(blob.Digest(), ":", "/", 1), content)
		return blob
	}
	var signatures string
	if tagged, _ := filepath.Glob(dir + "/*.sig.json"); tagged != nil {
		signatures = w.read(tagged[0])
		for _, payload := range w.glob(dir + "/blobs/sha256/*") {
			put(w.read(payload), "")
		}
	} else {
		var layer struct {
			MimeType    string
			Payload     []byte
			Annotations map[string]string
		}
		w.check(json.Unmarshal([]byte(w.read(dir+"/signature-1.json")), &layer))
		manifest := reg.NewImage(nil, reg.Blob{MediaType: layer.MimeType, Content: layer.Payload, Annotations: layer.Annotations})
		put(string(layer.Payload), "")
		put(string(manifest.Config.Content), "")
		signatures = string(manifest.Content)
	}
	w.write("layout/oci-layout", `{"imageLayoutVersion": "1.0.0"}`)
	w.write("layout/index.json", reg.Encode(JSON{"schemaVersion": 2, "manifests": []JSON{
		put(w.read(dir+"/manifest.json"), "image").Descriptor(), put(signatures, "sigs").Descriptor(),
	}}))
	return "layout"
}

func TestCorpusImages(t *testing.T) {
	t.Parallel()
	for _, c := range testenv.Corpus(t, "oci") {
		if strings.HasPrefix(c.Expected, "SUPPORT") {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			w := newWorld(t)
			w.staysOnLoopback()
			corpus := strings.TrimSuffix(c.Path, c.Name)
			digest := regexp.MustCompile(`sha256:\w+`).FindString(c.Expected)
			args := []string{"--offline", "--trusted-root", corpus + "../sigstore/public-good/trusted_root.json"}
			if predicate := c.Fact("predicate"); predicate != "" {
				args = append(args, "--predicate-type", predicate)
			}
			switch folder, _, _ := strings.Cut(c.Name, "/"); folder {
			case "bundles":
				args = append([]string{"verify", digest, "--bundle", c.Path}, args...)
			case "layouts":
				args = append([]string{"image", "verify", "oci:" + c.Path}, args...)
			default:
				args = append([]string{"image", "verify", "oci:" + corpusLayout(w, c.Path)}, args...)
			}
			judge := func(signer ...string) result { return w.pg(append(args, signer...)...) }
			recorded := func(got result) {
				if strings.HasPrefix(c.Expected, "FAIL") {
					got.rejects(whyOtherImage)
				} else if got.ok(); args[0] == "image" {
					got.prints(digest)
				}
			}

			if identity := c.Fact("identity"); identity != "" {
				recorded(judge("--issuer", c.Fact("issuer"), "--identity", identity))
				judge("--issuer", c.Fact("issuer"), "--identity", "other@acme.test").rejects(identity)
				return
			}
			keys := regexp.MustCompile(`verifies with=(\w+\.pub)`).FindAllStringSubmatch(c.Expected, -1)
			for _, key := range keys {
				recorded(judge("--key", corpus+"keys/"+key[1]))
			}
			other := map[bool]string{true: "cosign.pub", false: "alice.pub"}[keys[0][1] == "alice.pub"]
			reason := whyOtherKey
			if strings.HasPrefix(c.Expected, "FAIL") {
				reason = whyOtherImage
			}
			judge("--key", corpus+"keys/"+other).rejects(reason)
		})
	}
}

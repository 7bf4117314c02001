package webhook

import (
	"encoding/json"
	"errors"
	"testing"
)

// FuzzAdmissionReview takes a request's body. The trust repository is broken, so no image can pass and no registry is asked.
func FuzzAdmissionReview(f *testing.F) {
	const start = `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "1", "kind": {"kind": "Pod"}, `
	const pod = `{"metadata": {"ownerReferences": [{"controller": true}]}, "spec": {"containers": [{"name": "a", "image": "oci.test/a"}]}}`
	hook := &Webhook{judges: &judges{}}
	broken := Call{Broken: errors.New("it has expired")}
	for seed, allowed := range map[string]bool{
		start + `"namespace": "shop", "name": "a", "object": ` + pod + `}}`: false,
		start + `"object": ` + pod + `, "oldObject": ` + pod + `}}`:         true,
		start + `"object": null, "oldObject": ` + pod + `}}`:                true,
	} {
		asked, err := parseRequest([]byte(seed))
		if err != nil {
			f.Fatal(err)
		}
		if answer, _ := hook.decide(f.Context(), asked, true, broken); answer.Allowed != allowed {
			f.Fatalf("the seed %s is answered with %+v", seed, answer)
		}
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		asked, err := parseRequest(body)
		if err != nil {
			if len(err.Error()) > 1000 {
				t.Fatalf("the error repeats the body: %v", err)
			}
			return
		}
		answer, _ := hook.decide(t.Context(), asked, true, broken)
		if answer.UID == "" || answer.UID != asked.UID || answer.Patch != nil || answer.Allowed == (answer.Status != nil) {
			t.Fatalf("the answer is %+v", answer)
		}
		if asked.copiesItsOwner() && asked.Kind.Kind == "Pod" {
			t.Fatal("a pod would keep its tags")
		}
		if answer.Allowed && firstImage(asked.Object) != "" && len(asked.OldObject) == 0 {
			t.Fatalf("the image %s is admitted unchecked", firstImage(asked.Object))
		}
	})
}

// firstImage reads a pod as an API server does, with keys in their exact case.
func firstImage(object []byte) string {
	var pod, spec map[string]json.RawMessage
	var containers []map[string]any
	if json.Unmarshal(object, &pod) != nil || json.Unmarshal(pod["spec"], &spec) != nil {
		return ""
	}
	if json.Unmarshal(spec["containers"], &containers) != nil || len(containers) == 0 {
		return ""
	}
	image, _ := containers[0]["image"].(string)
	return image
}

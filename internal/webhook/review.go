package webhook

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/provgate/provgate/internal/imagefile"
)

const (
	apiVersion = "admission.k8s.io/v1"
	reviewKind = "AdmissionReview"
)

// A review has the few fields of an AdmissionReview that are used. Kubernetes' own types would slow every start of provgate.
type review struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Request    *request  `json:"request,omitzero"`
	Response   *response `json:"response,omitzero"`
}

type request struct {
	UID               string
	Kind              struct{ Kind string }
	Namespace, Name   string
	Object, OldObject json.RawMessage
}

type response struct {
	UID              string            `json:"uid"`
	Allowed          bool              `json:"allowed"`
	Status           *status           `json:"status,omitzero"`
	Patch            []byte            `json:"patch,omitzero"`
	PatchType        string            `json:"patchType,omitzero"`
	Warnings         []string          `json:"warnings,omitzero"`
	AuditAnnotations map[string]string `json:"auditAnnotations,omitzero"`
}

type status struct {
	Code    int    `json:"code"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// A replacement is one operation of a JSON patch.
type replacement struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value string `json:"value"`
}

func parseRequest(body []byte) (*request, error) {
	var r review
	if err := json.Unmarshal(body, &r); err != nil {
		return nil, fmt.Errorf("this is no %s: %.200s", reviewKind, err.Error())
	}
	if r.APIVersion != apiVersion || r.Kind != reviewKind || r.Request == nil || r.Request.UID == "" {
		return nil, fmt.Errorf("this is no %s of %s with a request and its uid", reviewKind, apiVersion)
	}
	return r.Request, nil
}

func (r *request) String() string {
	return fmt.Sprintf("%.64s %.64s/%.253s", r.Kind.Kind, r.Namespace, r.Name)
}

// newImages returns the images that the request would bring in. A deletion has no object, and so none.
// What a container had before is left alone, or a pod whose image has been revoked could not even lose its finalizer.
func (r *request) newImages() ([]imagefile.PodImage, error) {
	images, err := imagefile.InPods(r.Object)
	if err != nil || len(images) == 0 {
		return nil, err
	}
	before, err := imagefile.InPods(r.OldObject)
	return slices.DeleteFunc(images, func(image imagefile.PodImage) bool {
		return slices.ContainsFunc(before, func(old imagefile.PodImage) bool {
			return old.Holder == image.Holder && old.Reference == image.Reference
		})
	}), err
}

// copiesItsOwner reports whether the object is a controller's copy of a template, such as a Deployment's ReplicaSet.
// Its tags must stay: a controller that does not find its template again makes another copy, without end.
// Claiming an owner gains nothing, since it never holds for a pod.
func (r *request) copiesItsOwner() bool {
	type owner struct{ Controller bool }
	var object struct {
		Metadata struct{ OwnerReferences [maxOwners]owner }
	}
	if r.Kind.Kind == "Pod" || json.Unmarshal(r.Object, &object) != nil {
		return false
	}
	return slices.Contains(object.Metadata.OwnerReferences[:], owner{Controller: true})
}

// maxOwners is how many of an object's owners are read.
const maxOwners = 16

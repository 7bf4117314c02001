package imagefile

import (
	"slices"
	"strings"
	"testing"
)

func TestInPodsFindsWhatReadFinds(t *testing.T) {
	const object = `{"kind": "Any", "spec": {"a/b": [{"containers": [{"name": "x", "image": "one"}, {"name": "y", "image": "two"}],
		"initContainers": [{"image": "three"}], "ephemeralContainers": [{"image": "four"}],
		"volumes": [{"emptyDir": {}}, {"image": {"reference": "five"}}]}]}}`
	images, err := InPods([]byte(object))
	uses, readErr := Read("-", []byte(object), 1<<20)
	same := func(image PodImage, use Use) bool { return image.Reference == use.Reference }
	if err != nil || readErr != nil || !slices.EqualFunc(images, uses, same) {
		t.Fatal(images, err, uses, readErr)
	}
	if want := (PodImage{"two", "/spec/a~1b/0/containers/1/image", `/spec/a~1b/0/containers "y"`}); images[1] != want {
		t.Errorf("got %v, want %v", images[1], want)
	}
}

func TestInPodsFailsRatherThanListsFewer(t *testing.T) {
	for object, want := range map[string]string{
		`{"containers": [` + strings.Repeat(`{"image": "a"},`, maxPodImages) + `{"image": "a"}]}`: "more than 256 images",
		strings.Repeat("[", 1000):            "nested",
		`{"containers": [{"image": ["a"]}]}`: "string",
		`{"containers": [{"image": "a"}`:     "EOF",
	} {
		if _, err := InPods([]byte(object)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", object, err, want)
		}
	}
}

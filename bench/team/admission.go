//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/internal/testsigstore"
)

const (
	reviews = 2001
	// reviewTarget is what the median of a cached decision must stay under.
	reviewTarget = 10 * time.Millisecond
)

// measureAdmission prints the admission row: one client asks again and again about a pod whose image has passed.
func measureAdmission(ctx context.Context, dir string) error {
	s := &site{dir: dir, registry: testregistry.New()}
	defer s.registry.Close()
	images := testregistry.NewImages()
	defer images.Close()
	pinned, err := s.signImage(ctx, images)
	if err != nil {
		return err
	}
	server, err := start("provgate serve", "/admission", func(address string) (*exec.Cmd, error) {
		return s.provgate(ctx, "admin", "serve", "--all", "--listen", address), nil
	})
	if err != nil {
		return err
	}
	defer server.stop()
	review := podReview(pinned)
	if _, err := timeReview(ctx, server.url, review); err != nil {
		return err
	}
	images.Requests()
	times := make([]time.Duration, reviews)
	for i := range times {
		if times[i], err = timeReview(ctx, server.url, review); err != nil {
			return err
		}
	}
	if asked := images.Requests(); len(asked) > 0 {
		return fmt.Errorf("the decision was not cached: the registry got %d requests", len(asked))
	}
	slices.Sort(times)
	peak, err := server.peakKB()
	ms := func(rank int) float64 { return times[rank].Seconds() * 1000 }
	fmt.Printf("| admission | provgate serve, cached | %.2f ms (99%%: %.2f ms) | %.2f ms | | %d MB |\n",
		ms(reviews/2), ms(reviews*99/100), ms(0), peak/1000)
	if times[reviews/2] >= reviewTarget {
		return fmt.Errorf("a cached decision must take under %s", reviewTarget)
	}
	return err
}

// signImage pushes a signed image, signs a policy that accepts it, and returns its pinned reference.
func (s *site) signImage(ctx context.Context, images *testregistry.Images) (string, error) {
	image := testregistry.NewImage(nil, testregistry.Layer())
	name := images.Host + "/app"
	key := testsigstore.NewKey()
	payload, annotations := key.SignImage(name, image.Digest())
	images.Push("app", "1", image)
	images.Attach("app", image, testregistry.Blob{MediaType: testregistry.SignatureType, Content: payload, Annotations: annotations})
	return name + "@" + image.Digest(), errors.Join(
		s.write("project/sandbox.hcl", fmt.Sprintf("image %q {\n  key = %q\n}\n", name, key.Public())),
		inTurn(s.provgate(ctx, "admin", "policy", "apply", "sandbox.hcl")))
}

// podReview is about 10 kB, for a pod of three containers with 50 variables each.
func podReview(image string) string {
	type object = testregistry.JSON
	variables := slices.Repeat([]object{{"name": "SOME_SETTING", "value": "a value of the usual length"}}, 50)
	containers := slices.Repeat([]object{{"name": "app", "image": image, "env": variables}}, 3)
	return testregistry.Encode(object{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": object{
		"uid": "1", "kind": object{"kind": "Pod"}, "object": object{"spec": object{"containers": containers}},
	}})
}

func timeReview(ctx context.Context, url, review string) (time.Duration, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(review))
	if err != nil {
		return 0, err
	}
	started := time.Now()
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && !bytes.Contains(answer, []byte(`"allowed":true`)) {
		err = fmt.Errorf("the pod was not admitted: %s", answer)
	}
	return time.Since(started), err
}

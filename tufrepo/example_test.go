package tufrepo_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/provgate/provgate/manifest"
	"github.com/provgate/provgate/tufrepo"
)

// A program lists the manifests that the user's repository accepts today.
func Example() {
	repo, err := tufrepo.OpenDefault()
	if err != nil {
		log.Fatal(err)
	}
	keys, err := repo.Keys()
	if err != nil {
		log.Fatal(err)
	}
	for _, key := range keys {
		verified, err := repo.Manifest(key)
		if errors.Is(err, manifest.ErrRefused) {
			continue // it has expired, or was revoked
		} else if err != nil {
			log.Fatal(err)
		}
		fmt.Println(verified.Summary().Name, verified.Summary().Count)
	}
}

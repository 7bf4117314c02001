package materialize_test

import (
	"context"
	"fmt"
	"log"

	"github.com/provgate/provgate/materialize"
	"github.com/provgate/provgate/snapshots"
	"github.com/provgate/provgate/tufrepo"
)

// A program writes the approved packages of the project in the current folder into that project.
func Example() {
	repo, err := tufrepo.OpenDefault()
	check(err)
	store, err := snapshots.OpenDefault()
	check(err)
	lockfiles, err := materialize.Lockfiles(".")
	check(err)
	for _, lock := range lockfiles {
		verified, err := repo.Manifest(lock.Key)
		check(err)
		snapshot, err := materialize.Snapshot(context.Background(), store, verified, materialize.Options{Dir: lock.Dir, Policy: repo.Policy()})
		check(err)
		if lock.InProject {
			written, err := materialize.Copy(snapshot, lock.Dir)
			check(err)
			fmt.Println(written)
		}
		check(snapshot.Close())
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

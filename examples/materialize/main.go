// Command materialize is a program in another module, as a container runtime or an image builder would be. It prints
// what to mount for the approved project in the current folder or, with -copy, writes the packages into the project.
//
// To build it against this checkout, run go work init . ../.. here, and then go build.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"path/filepath"

	"github.com/provgate/provgate/materialize"
	"github.com/provgate/provgate/snapshots"
	"github.com/provgate/provgate/tufrepo"
)

func main() {
	copying := flag.Bool("copy", false, "write the packages into the project")
	flag.Parse()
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
		if *copying && lock.InProject {
			_, err := materialize.Copy(snapshot, lock.Dir)
			check(err)
		}
		for _, mount := range snapshot.Mounts() {
			fmt.Println(lock.File, mount, filepath.Join(snapshot.Dir(), mount))
		}
		check(snapshot.Close())
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

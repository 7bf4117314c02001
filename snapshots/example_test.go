package snapshots_test

import (
	"fmt"
	"log"

	"github.com/provgate/provgate/snapshots"
)

// A program hashes all that is in the user's store.
func Example() {
	store, err := snapshots.OpenDefault()
	if err != nil {
		log.Fatal(err)
	}
	damage, err := store.Check()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("damaged, and taken out:", damage)
}

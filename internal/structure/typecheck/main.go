// Typecheck checks packages for another system, with their tests and all that they import.
// go vet would compile every library for that system first, which takes minutes.
//
//	go run ./internal/structure/typecheck GOOS GOARCH PACKAGE...
package main

import (
	"log"
	"os"

	"golang.org/x/tools/go/packages"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 4 {
		log.Fatal("usage: typecheck GOOS GOARCH PACKAGE...")
	}
	// Asking for the syntax of every dependency keeps the loader from the compiler.
	const fromSource = packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedSyntax | packages.NeedTypes
	config := &packages.Config{Mode: fromSource, Tests: true, Env: append(os.Environ(), "GOOS="+os.Args[1], "GOARCH="+os.Args[2])}
	loaded, err := packages.Load(config, os.Args[3:]...)
	if err != nil {
		log.Fatal(err)
	}
	if len(loaded) == 0 || packages.PrintErrors(loaded) > 0 {
		log.Fatalf("%s would not compile for %s/%s", os.Args[3:], os.Args[1], os.Args[2])
	}
}

package structure

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// Every package that provgate links is initialised at every start, whether or not the command uses it.
func TestSlowLibrariesStayOutOfEveryStart(t *testing.T) {
	slow := regexp.MustCompile(`^(github.com/sigstore/(cosign|rekor|sigstore-go|timestamp-authority)|google.golang.org/grpc|` +
		`github.com/(go-openapi|asaskevich|prometheus|minio)/)`)
	// These have no slow initialiser, and import none.
	quick := regexp.MustCompile(`^github.com/sigstore/(cosign/v2/pkg/types|sigstore-go/pkg/(tuf|util))$`)
	// There is room for our own packages to grow, and not for another library of that size.
	const most = 650

	// -e, because only release/compile.sh has the file that this tag embeds.
	list := exec.Command("go", "list", "-e", "-tags", "carry", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"cmd/provgate")
	list.Env = append(os.Environ(), "GOOS=linux", "CGO_ENABLED=0")
	listed, err := list.Output()
	if err != nil || !strings.Contains(string(listed), module+"internal/provenance ") {
		t.Fatalf("go list: %v", err)
	}
	isSlow := func(name string) bool { return slow.MatchString(name) && !quick.MatchString(name) }
	for line := range strings.Lines(string(listed)) {
		names := strings.Fields(line)
		for _, imported := range names[1:] {
			if isSlow(imported) && !isSlow(names[0]) {
				t.Errorf("%s imports %s, which only internal/sigstore/library may, and only outside the tag carry", names[0], imported)
			}
		}
	}
	if linked := strings.Count(string(listed), "\n"); linked > most {
		t.Errorf("provgate links %d packages; see what they cost with GODEBUG=inittrace=1 before you allow more than %d", linked, most)
	}
}

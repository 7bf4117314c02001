package npm

import (
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

const lockOne = `echo '{"private": true}' > package.json
npm install --package-lock-only --lockfile-version=3 --save-exact --ignore-scripts --no-audit --no-fund -- "$1" >&2
cat package-lock.json`

// resolveAlone has npm resolve. Its word counts for no more than any lockfile's.
func resolveAlone(wanted string) ecosystem.Step {
	return ecosystem.Step{
		What: "npm to resolve " + strings.TrimPrefix(wanted, "./"), Args: []string{"/bin/sh", "-ec", lockOne, "sh", wanted}, WithProject: true,
		Hint: "it takes npm on PATH, and a release whose dependencies all come from registries",
	}
}

func filesAlone(_ string, lockfile []byte) (map[string][]byte, error) {
	var file struct {
		Packages map[string]jsontext.Value `json:"packages"`
	}
	if err := json.Unmarshal(lockfile, &file); err != nil || file.Packages[""] == nil {
		return nil, problem.Fail("npm wrote no usable lockfile").Hint("it takes npm 7 or later")
	}
	return map[string][]byte{"package-lock.json": lockfile, "package.json": file.Packages[""]}, nil
}

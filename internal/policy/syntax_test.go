package policy

import (
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/problem"
)

// readers are the ways in which a policy or a recipe comes in.
var readers = map[string]func(text string) error{
	"policy": func(text string) error { _, err := Parse("sandbox.hcl", []byte(text)); return err },
	"draft":  func(text string) error { _, err := Embed("sandbox.hcl", "", []byte(text)); return err },
	"recipe": func(text string) error { _, err := ParseRecipe([]byte(text)); return err },
}

func TestALaterVersionAsksForAnUpgradeAndNothingElse(t *testing.T) {
	for name, read := range readers {
		if err := read("version = 1\n"); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		err := read("novel = file(\"absent\")\nnovelty {}\nversion = 2\n")
		if err == nil || problem.Refused(err) || !strings.HasSuffix(err.Error(), "has version 2, and this provgate reads version 1: upgrade provgate") {
			t.Errorf("%s: %v", name, err)
		}
		for _, version := range []string{"0", "1.5", `"1"`} {
			if err := read("version = " + version); err == nil || !strings.Contains(err.Error(), ":1: version takes") {
				t.Errorf("%s of version %s: %v", name, version, err)
			}
		}
	}
}

func TestAVersionIsNeitherARightNorAWish(t *testing.T) {
	const text = "version = 1\n"
	differences := Compare(mustParse(t, ""), mustParse(t, text))
	wishes := Wishes([]byte(text))
	if len(differences)+len(wishes) > 0 {
		t.Fatal(differences, wishes)
	}
}

func TestNothingInARecipeIsComputed(t *testing.T) {
	for _, value := range []string{`"%{for a in [1, 2]}x%{endfor}"`, `"${[for a in ["x"] : a][0]}"`, `"x${1 + 1}"`, `true ? "a" : "b"`} {
		if _, err := ParseRecipe([]byte("image = " + value)); err == nil || !strings.Contains(err.Error(), "image takes a plain string") {
			t.Errorf("%s: %v", value, err)
		}
	}
}

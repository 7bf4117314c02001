package published

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/manifest"
)

func TestTagsAreFoundInTheirUsualForms(t *testing.T) {
	for _, c := range []struct {
		tag, name, version string
		fit                int
	}{
		{"v1.2.3", "left", "1.2.3", namesNothing},
		{"1.2.3", "left", "1.2.3", namesNothing},
		{"rel_1_2_3", "left", "1.2.3", namesNothing},
		{"release/v1.2", "left", "1.2.0", namesNothing},
		{"2026.07.22", "left", "2026.7.22", namesNothing},
		{"v1.0.0-rc.1", "left", "1.0.0rc1", namesNothing},
		{"v1.2.3", "left", "1.2.3+spec-1.1", namesNothing},
		{"@acme/plugin-left@1.2.3", "@acme/plugin-left", "1.2.3", namesPackage},
		{"plugin-left@1.2.3", "@acme/plugin-left", "1.2.3", namesPackage},
		{"left-v1.2.3", "@acme/plugin-left", "1.2.3", namesPackage},
		{"left-core-1.2.3", "left_core", "1.2.3", namesPackage},
		{"crates/inner/v1.2.3", "left", "1.2.3", namesPackage},
		{"right@1.2.3", "left", "1.2.3", namesAnother},
		{"v4.1.2.3", "left", "1.2.3", namesAnother},
	} {
		if found := tagsOf([]string{c.tag}, c.name, c.version, "crates/inner"); !slices.Equal(found, []tag{{c.tag, c.fit}}) {
			t.Errorf("%+v: %v", c, found)
		}
	}
	if found := tagsOf([]string{"v11.2.3", "v1.2.30", "v1.2.3-rc.1", "v1.2", "latest"}, "left", "1.2.3", ""); found != nil {
		t.Errorf("those of other versions: %v", found)
	}
	if found := tagsOf([]string{"right@1.2.3", "v1.2.3", "left@1.2.3"}, "left", "1.2.3", ""); found[0].name != "left@1.2.3" {
		t.Errorf("the order is %v", found)
	}
}

func TestNewestIsNoPrerelease(t *testing.T) {
	for versions, want := range map[string]string{"1.0.0 2.0.0-rc.1": "1.0.0", "1.0 1.0.post1 2.0b1": "1.0.post1", "1.0a1 1.0a2": "1.0a2"} {
		var listed []manifest.Package
		for version := range strings.FieldsSeq(versions) {
			listed = append(listed, manifest.Package{Version: version})
		}
		if got := newest(listed); got != want {
			t.Errorf("%s: %s", versions, got)
		}
	}
}

func TestNamesAreSpelledAsTheirRegistriesDo(t *testing.T) {
	for purl, want := range map[string]string{
		"pkg:cargo/Left_Core@1.0.0": "left_core", "pkg:pypi/Left_Core": "left-core", "pkg:npm/%40acme/Left": "@acme/Left",
		"pkg:npm/a/b/c": "", "pkg:npm/left@^1": "", "pkg:npm/left*": "", "pkg:pypi/left/x": "", "pkg:npm/left/-/x": "",
	} {
		if wanted, err := Parse(purl); wanted.Name != want || (err != nil) != (want == "") {
			t.Errorf("%s: %q, %v", purl, wanted.Name, err)
		}
	}
}

func TestAPrintedRecipeReadsBackAsItWas(t *testing.T) {
	pieces := []string{"$", "%", "{", "}", "${a}", "%{if}", "$${", "END_OF_SCRIPT", "\n", "\t", `"`, `\`, " ", "#", "é", "\x1b", "\r", "a"}
	artifact := &Artifact{Pin: &ecosystem.Pin{}}
	rapid.Check(t, func(t *rapid.T) {
		script := strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "script"), "") + "\n"
		w := way{what: script, Recipe: policy.Recipe{Command: []string{"sh", "-ec", script}, Outputs: []string{"*"}}}
		file := printed(w, artifact, &Origin{})
		read, err := policy.ParseRecipe([]byte(file))
		if err != nil || !slices.Equal(read.Command, w.Command) || strings.ContainsAny(file, "\x1b\r") {
			t.Fatalf("%q, %v, from:\n%s", read.Command, err, file)
		}
	})
}

package policy

import (
	"crypto/ed25519"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/provgate/provgate/manifest"
)

// A field is one value in a policy, with the means to change it a little.
type field struct {
	path   string
	change func()
}

// fill gives a value to all that lies in v, with one element in each list and map, and returns the fields that it reached.
func fill(t *testing.T, v reflect.Value, path string) (fields []field) {
	v = reflect.NewAt(v.Type(), unsafe.Pointer(v.UnsafeAddr())).Elem() // so that unexported fields can be set
	var change func()
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			fields = append(fields, fill(t, v.Field(i), path+"."+v.Type().Field(i).Name)...)
		}
		return fields
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return fill(t, v.Elem(), path)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		return fill(t, v.Index(0), path)
	case reflect.Map:
		return fillMap(t, v, path)
	case reflect.Interface: // a signer's key, which is left out because it would stand in place of the identity
		change = func() { v.Set(reflect.ValueOf(make(ed25519.PublicKey, ed25519.PublicKeySize))) }
	case reflect.String:
		v.SetString("a")
		change = func() { v.SetString("b") }
	case reflect.Bool:
		change = func() { v.SetBool(true) }
	case reflect.Int64:
		v.SetInt(int64(time.Hour)) // so large that one more is lost if it is rounded for display
		change = func() { v.SetInt(v.Int() + 1) }
	case reflect.Uint8, reflect.Uint16:
		change = func() { v.SetUint(1) }
	default:
		t.Fatalf("%s: teach fill about a %s", path, v.Kind())
	}
	return []field{{path, change}}
}

func fillMap(t *testing.T, v reflect.Value, path string) (fields []field) {
	element := reflect.New(v.Type().Elem()).Elem()
	store := func(key string) {
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf(key), element)
	}
	for _, inner := range fill(t, element, path) {
		fields = append(fields, field{inner.path, func() {
			inner.change()
			store("a")
		}})
	}
	store("a")
	return append(fields, field{path + "[key]", func() { store("b") }})
}

func TestCompareSeesAChangeToAnyField(t *testing.T) {
	implied := []string{
		".profiles.Name", ".plugins.Profile.Name", // by the key in the map
		".Capabilities.Endpoint.",       // by the capability's value
		".inherited", ".sparesExamples", // set only in the derived agent profile, which no policy stores
		".Demand.Provenance", // by the repository and the builder
	}
	var before Policy
	for i, f := range fill(t, reflect.ValueOf(&before).Elem(), "") {
		if slices.ContainsFunc(implied, func(part string) bool { return strings.Contains(f.path, part) }) {
			continue
		}
		var after Policy
		fill(t, reflect.ValueOf(&after).Elem(), "")[i].change()
		if len(Compare(&before, &after)) == 0 {
			t.Errorf("a change to Policy%s is not listed", f.path)
		}
	}
}

func ageBlock(pattern, age string) string {
	return fmt.Sprintf("package \"pkg:npm/%s\" { min_age = %q }\n", pattern, age)
}

func sourceBlock(name, host, pattern, more string) string {
	return fmt.Sprintf("source \"npm\" %q {\nurl = \"https://%s\"\nowns = [%q]\n%s\n}\n", name, host, pattern, more)
}

func imageBlock(pattern, identity, more string) string {
	return fmt.Sprintf("image %q {\nidentity = %q\nissuer = \"ci\"\n%s\n}\n", pattern, identity, more)
}

func TestCompareSeesHowBlocksCombine(t *testing.T) {
	const rebuilds = "package \"pkg:npm/a\" { rebuilds = %d }\npackage \"pkg:npm/a\" { rebuilds = 1 }"
	const project = "project %q \"default\" { filesystem = [%q] }"
	young := ageBlock("a", "0s")
	old := ageBlock("*", "7d")
	prefixed := sourceBlock("one", "one.test", "a-*", "")
	suffixed := sourceBlock("two", "two.test", "*-b", "")
	byAda := imageBlock("oci.test/a-*", "ada", "")
	byBo := imageBlock("oci.test/*-b", "bo", "")
	patient := sourceBlock("one", "one.test", "*", `min_age = "7d"`)
	eager := sourceBlock("two", "one.test", "b", `min_age = "0s"`)
	for name, c := range map[string]struct{ before, after, widened string }{
		"ages in another order":    {young + old, old + young, "min_age for pkg:npm/a overrides the longer one for pkg:npm/*"},
		"an age over a package's":  {old, old + ageBlock("a", "2d"), "overrides the longer one for pkg:npm/*"},
		"an age over a source's":   {patient, patient + ageBlock("a", "2d"), "overrides the longer one for npm names *"},
		"two sources at one URL":   {patient + eager, strings.Replace(patient, "7d", "1h", 1) + eager, "is 1h (before: 7d)"},
		"sources in another order": {prefixed + suffixed, suffixed + prefixed, "npm names *-b take precedence over a-*"},
		"images in another order":  {byAda + byBo, byBo + byAda, "oci.test/*-b takes precedence over"},
		"the stricter of two":      {fmt.Sprintf(rebuilds, 3), fmt.Sprintf(rebuilds, 2), "is 2 (before: 3)"},
		"a few seconds":            {ageBlock("a", "110s"), ageBlock("a", "100s"), "is 1m40s (before: 1m50s)"},
		"no more provenance":       {imageBlock("a", "ada", "provenance = true"), imageBlock("a", "ada", ""), "needs SLSA provenance"},
		"an age and the usual one": {ageBlock("a", "48h"), ageBlock("a", "36h") + `approval { min_age = "1h" }`, "is 36h (before: 48h)"},
		"a folder named as a grant": {
			fmt.Sprintf(project, "/a has read:/b", "write:/c"), fmt.Sprintf(project, "/a", "read:/b has write:/c"), "the project in /a has",
		},
	} {
		differences := Compare(mustParse(t, c.before), mustParse(t, c.after))
		if !slices.ContainsFunc(differences, func(d Difference) bool { return d.Widened && strings.Contains(d.Text, c.widened) }) {
			t.Errorf("%s: want %q among the widened, got %v", name, c.widened, differences)
		}
	}
}

func TestCompareIgnoresAnOrderThatDecidesNothing(t *testing.T) {
	for _, pair := range [][2]string{
		{ageBlock("a", "0s"), ageBlock("b", "7d")},
		{ageBlock("a@1.0.0", "0s"), ageBlock("a@>=2.0.0", "7d")},
		{ageBlock("a", "7d"), ageBlock("*", "7d")},
		{sourceBlock("one", "one.test", "a-*", ""), sourceBlock("two", "two.test", "b-*", "")},
		{sourceBlock("one", "one.test", "a-*", ""), sourceBlock("two", "two.test", "*", "")},
		{imageBlock("oci.test/a/*", "ada", ""), imageBlock("oci.test/b/*", "bo", "")},
	} {
		if differences := Compare(mustParse(t, pair[0]+pair[1]), mustParse(t, pair[1]+pair[0])); len(differences) > 0 {
			t.Errorf("%s%s%v", pair[0], pair[1], differences)
		}
	}
}

func TestCompareWarnsWheneverARefusedReleaseWouldPass(t *testing.T) {
	ages := rapid.SampledFrom([]string{"0s", "1d", "2d", "7d"})
	names := []string{"*", "a*", "*b", "ab", "a"}
	blocks := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) string {
		version := rapid.SampledFrom([]string{"", "@1.0.0", "@>=1.0.0"}).Draw(t, "version")
		return ageBlock(rapid.SampledFrom(names).Draw(t, "name")+version, ages.Draw(t, "age"))
	}), 0, 4)
	sources := rapid.Custom(func(t *rapid.T) (text string) {
		for _, name := range rapid.SliceOfDistinct(rapid.SampledFrom(names), rapid.ID).Draw(t, "owned") {
			text += sourceBlock(name, "one.test", name, "min_age = "+quote(ages.Draw(t, "age")))
		}
		return text
	})
	rapid.Check(t, func(t *rapid.T) {
		// Two unrelated policies nearly always differ in some widened right, so the second is made of the first's parts.
		common := sources.Draw(t, "sources")
		first := blocks.Draw(t, "blocks")
		second := rapid.Permutation(slices.Concat(first, blocks.Draw(t, "added"))).Draw(t, "order")
		second = second[rapid.IntRange(0, min(1, len(second))).Draw(t, "dropped"):]
		before := mustParse(t, common+strings.Join(first, ""))
		after := mustParse(t, common+strings.Join(second, ""))
		differences := Compare(before, after)
		if len(differences) > 0 && differences[0].Widened {
			return
		}
		now := time.Now()
		for _, release := range []string{"a@1.0.0", "ab@1.0.0", "ab@2.0.0", "b@0.1.0"} {
			for days := range 8 {
				p := manifest.Package{PURL: "pkg:npm/" + release, Source: "https://one.test", Published: now.AddDate(0, 0, -days)}
				if before.JudgeAge(p, now) != nil && after.JudgeAge(p, now) == nil {
					t.Fatalf("%s now passes at %d days, and nothing is listed as widened: %v", release, days, differences)
				}
			}
		}
	})
}

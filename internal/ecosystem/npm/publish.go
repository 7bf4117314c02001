package npm

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
)

const (
	uploadedFile = "package.tgz"
)

// npm takes every key of publishConfig for a setting, such as a proxy or a CA. These are the ones that cannot lead a login astray.
var publishKeys = []string{"registry", "access", "tag", "provenance"}

// A publication is one npm publish.
type publication struct {
	call ecosystem.Call
	// name and config are the package's before any script has run. They are empty if the user has named a tarball.
	name   string
	config map[string]any
	// settings holds the project's .npmrc files, which the upload does not read.
	settings []byte
}

// published is what matters of a package.json. Its keys are matched exactly, as npm matches them.
type published struct {
	name            string
	scripts, config map[string]any
}

func decodePublished(data []byte) (p published, err error) {
	var fields map[string]any
	if err := json.Unmarshal(text.TrimBOM(data), &fields); err != nil {
		return p, problem.Fail("cannot read package.json: %w", err)
	}
	p.name, _ = fields["name"].(string)
	p.scripts, _ = fields["scripts"].(map[string]any)
	p.config, _ = fields["publishConfig"].(map[string]any)
	return p, nil
}

func planPublication(call ecosystem.Call, dir, root, packed string) (ecosystem.Publication, error) {
	p := &publication{call: call}
	place := ecosystem.Lockfile{Root: root, Dir: dir, Limit: ecosystem.MaxDeclaring}
	for _, name := range place.AndAbove(".npmrc") {
		settings, err := place.ReadFile(name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return ecosystem.Publication{}, problem.Fail("cannot tell whether %s names a registry: %w", name, err)
		}
		p.settings = slices.Concat(p.settings, []byte("\n"), text.TrimBOM(settings))
	}
	plan := ecosystem.Publication{
		Check: p.check, File: uploadedFile,
		Upload: slices.Concat(call.Verb, []string{"./" + uploadedFile}, call.Options, []string{"--ignore-scripts"}),
	}
	target := filepath.Join(append([]string{dir}, call.Operands...)...)
	if len(call.Operands) > 0 && filepath.IsAbs(call.Operands[0]) {
		target = call.Operands[0]
	}
	if !filetree.IsFolder(target) {
		plan.Archive = target
		return plan, nil
	}
	data, err := ecosystem.ReadProjectFile(target, "package.json", ecosystem.MaxDeclaring)
	if err != nil {
		return plan, problem.Fail("nothing to publish in %s: %w", target, err).Hint("change to the folder that has the package.json")
	}
	own, err := decodePublished(data)
	if err != nil {
		return plan, err
	}
	if p.name = own.name; p.name == "" {
		return plan, problem.Fail("nothing to publish in %s: its package.json has no name", target)
	}
	p.config = own.config
	// Standard output is the upload's, as it is natively.
	enter := "exec >&2; cd " + shellescape.Quote(target) + "; "
	pack := "npm pack --loglevel=warn --pack-destination " + shellescape.Quote(packed)
	if call.Has("--ignore-scripts") {
		plan.Pack = []string{"sh", "-ec", enter + pack + " --ignore-scripts"}
		return plan, nil
	}
	plan.Pack = []string{"sh", "-ec", enter + "npm run --if-present prepublishOnly; " + pack}
	if own.scripts["publish"] != nil || own.scripts["postpublish"] != nil {
		// With --ignore-scripts, npm run leaves out prepublish, which npm publish does not run either.
		plan.After = []string{"sh", "-ec", enter + "npm run --if-present --ignore-scripts publish; npm run --if-present postpublish"}
	}
	return plan, nil
}

// check judges every entry that npm might take for the package.json. The sandbox made the archive, so there may be several.
func (p *publication) check(packed io.Reader, budget *archive.Budget) error {
	found := false
	err := archive.Untar(packed, budget, func(name string, _ fs.FileMode, content io.Reader) error {
		_, belowTop, _ := strings.Cut(name, "/")
		if !strings.EqualFold(path.Clean("/"+belowTop), "/package.json") {
			return nil
		}
		found = true
		data, err := io.ReadAll(io.LimitReader(content, ecosystem.MaxDeclaring))
		if err != nil {
			return err
		}
		return p.checkPackageJSON(data)
	})
	if err == nil && !found {
		return problem.Fail("the tarball has no package.json")
	}
	return err
}

func (p *publication) checkPackageJSON(data []byte) error {
	packed, err := decodePublished(data)
	if err != nil {
		return err
	}
	if p.name != "" && packed.name != p.name {
		return problem.Refuse("to publish %s: a script has renamed it to %s", p.name, packed.name)
	}
	for _, key := range slices.Sorted(maps.Keys(packed.config)) {
		if !slices.Contains(publishKeys, key) {
			return problem.Refuse("to publish %s: publishConfig sets %q, and a setting could lead your login elsewhere", packed.name, key).
				Hint("it may set %s; put other settings in your own ~/.npmrc", strings.Join(publishKeys, ", "))
		}
	}
	if registry, set := packed.config["registry"]; set && !keepsLoginSecret(registry) {
		return problem.Refuse("to publish %s: publishConfig names %v, which is not HTTPS", packed.name, registry).
			Hint("take it out of package.json, and give it with --registry")
	}
	if p.name != "" && !maps.EqualFunc(p.config, packed.config, reflect.DeepEqual) {
		return problem.Refuse("to publish %s: a script has changed its publishConfig", p.name)
	}
	return p.checkSettings(packed)
}

// keepsLoginSecret is needed because npm finds a login by host and path, whatever the scheme.
func keepsLoginSecret(registry any) bool {
	address, _ := registry.(string)
	u, err := url.Parse(address)
	return err == nil && (u.Scheme == "https" || slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, u.Hostname()))
}

// checkSettings refuses where only the project's .npmrc says how to publish. A private package could go to the public registry.
func (p *publication) checkSettings(packed published) error {
	scope, _, _ := strings.Cut(packed.name, "/")
	for _, key := range publishKeys {
		setting := regexp.MustCompile(`(?m)^\s*(` + regexp.QuoteMeta(scope) + `:)?` + key + `\s*=`)
		if setting.Match(p.settings) && packed.config[key] == nil && !p.call.Has("--"+key) {
			return problem.Refuse("to publish %s: the project's .npmrc sets %s, and the upload reads only your own", packed.name, key).
				Hint("give it with --%s, or in publishConfig", key)
		}
	}
	return nil
}

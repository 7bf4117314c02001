package npm

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/provgate/provgate/internal/decode"
	"github.com/provgate/provgate/internal/ecosystem"
)

// pnpmOptions are a project's settings for pnpm, by their names in lower case and without hyphens.
type pnpmOptions map[string]any

// pnpmHeeded are the settings that provgate follows as it lays out a tree, or checks against the lockfile.
var pnpmHeeded = strings.Fields(`packages catalog catalogs overrides ignoredoptionaldependencies autoinstallpeers dedupepeers
	peerssuffixmaxlength hoist hoistpattern publichoistpattern shamefullyhoist hoistworkspacepackages virtualstoredirmaxlength
	enginestrict minimumreleaseage allowbuilds`)

// pnpmIndifferent do not change what an installation from a frozen lockfile makes, with scripts off.
var pnpmIndifferent = strings.Fields(`registry registries alwaysauth strictssl cafile ca proxy httpproxy httpsproxy noproxy
	fetchretries fetchretryfactor fetchretrymintimeout fetchretrymaxtimeout fetchtimeout networkconcurrency preferoffline
	saveexact saveprefix saveworkspaceprotocol catalogmode cleanupunusedcatalogs ignoreworkspacerootcheck
	linkworkspacepackages preferworkspacepackages resolutionmode resolvepeersfromworkspaceroot dedupepeerdependents
	strictpeerdependencies peerdependencyrules alloweddeprecatedversions preferfrozenlockfile lockfileincludetarballurl
	minimumreleaseageexclude trustpolicy trustpolicyexclude trustpolicyignoreafter blockexoticsubdeps
	onlybuiltdependencies neverbuiltdependencies ignoredbuiltdependencies strictdepbuilds dangerouslyallowallbuilds
	ignorescripts enableprepostscripts shellemulator scriptshell childconcurrency workspaceconcurrency sideeffectscache
	ignoreworkspacecycles optimisticrepeatinstall managepackagemanagerversions packagemanagerstrict
	updatenotifier updateconfig auditconfig auditlevel loglevel progress color gitchecks publishbranch provenance access
	fund audit legacypeerdeps minreleaseage`)

// pnpmUsual are the settings that a project may spell out, but only with the value that they have anyway.
var pnpmUsual = map[string]string{
	"nodelinker": "isolated", "symlink": "true", "sharedworkspacelockfile": "true", "enableglobalvirtualstore": "false",
	"injectworkspacepackages": "false", "excludelinksfromlockfile": "false", "dedupedirectdeps": "false", "extendnodepath": "true",
	"prefersymlinkedexecutables": "false", "verifydepsbeforerun": "false", "lockfile": "true", "packagelock": "true",
}

// readPnpmOptions reads the three files in which a project can have settings, and leaves any that it does not know to pnpm.
func readPnpmOptions(a *arranging, release pnpmRelease, root *pnpmProject) (pnpmOptions, error) {
	var workspace map[string]any
	if err := decode.YAML(a.input(pnpmWorkspace), &workspace); err != nil {
		return nil, leftToTool("%s: %v", pnpmWorkspace, err)
	}
	rc, err := readNpmrc(".npmrc", a.input(".npmrc"), nil, ecosystem.NewConfig(""))
	if err != nil {
		return nil, leftToTool("%v", err)
	}
	inNpmrc := map[string]any{}
	for key, value := range rc {
		// The others are a scope's registry, or a registry's login.
		if !strings.Contains(key, ":") && !strings.HasPrefix(key, "_") {
			inNpmrc[key] = value
		}
	}
	sources := []map[string]any{workspace, inNpmrc, root.Pnpm}
	if release.rewritten {
		sources = sources[:1] // it takes only registries and logins from .npmrc, and nothing from package.json
	}
	if len(root.Resolutions) > 0 {
		sources = append(sources, map[string]any{"overrides": root.Resolutions})
	}
	options := pnpmOptions{}
	for _, source := range sources {
		for key, value := range source {
			if err := options.add(strings.ToLower(strings.ReplaceAll(key, "-", "")), value); err != nil {
				return nil, err
			}
		}
	}
	return options, nil
}

func (o pnpmOptions) add(name string, value any) error {
	usual, known := pnpmUsual[name]
	switch earlier, twice := o[name]; {
	case slices.Contains(pnpmIndifferent, name), known && fmt.Sprint(value) == usual:
		return nil
	case !slices.Contains(pnpmHeeded, name), strings.Contains(fmt.Sprint(value), "${"):
		return leftToTool("the project sets %s", name)
	case twice && !reflect.DeepEqual(earlier, value):
		return leftToTool("the project sets %s twice", name)
	}
	o[name] = value
	return nil
}

// text returns a setting as it is written, or else its default.
func (o pnpmOptions) text(name, otherwise string) string {
	if o[name] == nil {
		return otherwise
	}
	return fmt.Sprint(o[name])
}

func (o pnpmOptions) isOn(name string, otherwise bool) bool {
	return o.text(name, strconv.FormatBool(otherwise)) == "true"
}

// number returns -1 for a setting that is no number.
func (o pnpmOptions) number(name string, otherwise int) int {
	number, err := strconv.Atoi(o.text(name, strconv.Itoa(otherwise)))
	if err != nil {
		return -1
	}
	return number
}

// list is never nil. An .npmrc's list comes with one item to a line.
func (o pnpmOptions) list(name string, otherwise ...string) []string {
	listed, isList := o[name].([]any)
	if !isList {
		return append([]string{}, strings.Fields(o.text(name, strings.Join(otherwise, " ")))...)
	}
	items := []string{}
	for _, item := range listed {
		items = append(items, fmt.Sprint(item))
	}
	return items
}

// catalogued returns what a specifier stands for, if it refers to a catalog.
func (o pnpmOptions) catalogued(name, specifier string) (catalog, wanted string) {
	catalog, refers := strings.CutPrefix(specifier, "catalog:")
	if !refers {
		return "", specifier
	}
	catalog = cmp.Or(catalog, "default")
	catalogs, _ := o["catalogs"].(map[string]any)
	entries, _ := catalogs[catalog].(map[string]any)
	if catalog == "default" && entries == nil {
		entries, _ = o["catalog"].(map[string]any)
	}
	return catalog, pnpmOptions(entries).text(name, "")
}

// hoistPatterns returns the names that go to the hidden node_modules, and those that go to the project's own.
func (o pnpmOptions) hoistPatterns() (private, public []string) {
	if o.isOn("hoist", true) {
		private = o.list("hoistpattern", "*")
	}
	switch o.text("shamefullyhoist", "") {
	case "true":
		return private, []string{"*"}
	case "false":
		return private, nil
	}
	return private, o.list("publichoistpattern")
}

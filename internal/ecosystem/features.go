package ecosystem

import "github.com/provgate/provgate/internal/treestore"

// Alone says how to ask for a single package.
type Alone struct {
	// Separator stands between its name and its version.
	Separator string
	// Archive is the name that its archive must have in a project. If it is empty, the archive keeps its own.
	Archive string
	// Resolve, if set, returns the step that locks wanted, which is a release or ./ARCHIVE. It runs in a folder with only that archive.
	Resolve func(wanted string) Step
	// Files returns those of a project that depends on nothing else, given what that step printed. One of them is Lockfile.
	Files    func(wanted string, printed []byte) (map[string][]byte, error)
	Lockfile string
	// Scoped says that a name may have the form @SCOPE/NAME.
	Scoped bool
	// Owns reports whether an archive, by its name and its files, is one of the ecosystem's packages.
	Owns func(name string, files *treestore.Unit) bool
	// Programs returns the paths of a package's own programs, by their names, once its tree is at PluginDir.
	// tree is the same folder on the host, and read takes a path inside.
	Programs func(name, tree string, read func(string) []byte) map[string]string
	// Launcher returns the words that take a program's place in a command, or nil if it starts as it is. head is the start of its file.
	Launcher func(program, head string, namesInterpreter bool) []string
	// Trial says how to analyze a release. An empty version stands for the latest.
	Trial func(name, version string) Trial
}

// The phases of a Trial.
const (
	InstallPhase = "install"
	ImportPhase  = "import"
)

// A Trial is how a suspect package is installed and imported.
type Trial struct {
	Steps []TrialStep
	Env   []string
	// Project and Tools are the files that the steps need, in the project and outside it.
	Project, Tools map[string][]byte
}

// A TrialStep is one command of a Trial.
type TrialStep struct {
	Phase string
	Args  []string
	// A step that Prepares runs no package's code, so what it writes is not reported. One that is Needed ends the trial if it fails.
	Prepares, Needed bool
	// Unpacks is the project's folder that the package manager fills during this step.
	Unpacks string
}

// A Recipe is the usual way to build a project that has the file Marker.
type Recipe struct {
	// Script fills the empty folder $OUT. Outputs is a pattern for what counts there, such as *.tgz.
	Marker, Script, Outputs string
	// Requires, if set, returns the packages that the build needs in place of the project's own.
	Requires func(dir string, limit int64) ([]string, error)
	// Hints, if set, returns what an output says of the folder and the tools' versions that it was built with.
	// member reads the output's file that matches a pattern.
	Hints func(member func(string) []byte) (dir string, versions map[string]string)
}

// A Mirror says how provgate serve offers an ecosystem. Without a Path, it does not.
type Mirror struct {
	// Path is where the registry lies below the mirror's URL.
	Path string
	// Clients holds the settings of each tool, by its name.
	Clients map[string]Settings
	// Sources, if set, returns what stands for {sources} in them, given the URL of Path.
	Sources func(config *Config, base string) string
	// Route, if set, takes the place of Protocol.Route. It sets Ask.Base only if that is not base.
	Route func(config *Config, base, path string, hasToken bool) Ask
	// Relocating names the user agents that send the public registry's addresses to the mirror by themselves.
	Relocating []string
	// AlsoDefault says that each of Config.Also counts as a default source.
	AlsoDefault bool
	// Audit, if set, returns how to read a POST to a path that asks for advisories, and nil for any other path.
	Audit func(path string) ReadAudit
	// Explain, if set, returns an index that mentions its omissions, of which it has some. If it lists nothing, the error says why.
	Explain func(ask Ask, index Document) (Document, error)
	// Told names the tools that Explain has a way to tell.
	Told []string
	// Refusal, if set, returns the form of a refusal, where that depends on the tool. reason is printable ASCII.
	Refusal func(ask Ask, reason string) Refusal
	// Sourced names the Config.Settings that a mirror tells with its sources, each with whether it may hold private names.
	// Adopt takes them into a client's configuration.
	Sourced map[string]bool
	Adopt   func(config *Config, told map[string]string)
	// PathOfFile is set if its tools may take the mirror for a proxy. It returns the path of the artifact with that file name, or "".
	PathOfFile func(file string) string
}

// Settings point a tool at a mirror. They may hold its {url}, {hostname} and {host}, its {place}, which is
// the URL without a scheme, and its {login}, which is the URL with any token.
type Settings struct {
	Text string
	// Token makes the tool send $PROVGATE_TOKEN. It stands for {token} in Text, or else follows it.
	Token string
	// Insecure stands for {insecure} if the mirror has no TLS.
	Insecure string
}

package ecosystem

// Places in every sandbox.
const (
	// FilesDir holds the files that provgate writes for a run.
	FilesDir = "/run/provgate"
	// CacheDir is writable, and gone after the run.
	CacheDir = FilesDir + "/cache"
	// PluginDir is where a plugin's files are. No such folder is on the host, so none has a say in them.
	PluginDir = FilesDir + "/plugin"
	// ToolsDir has a folder for each tool that provgate brings.
	ToolsDir = FilesDir + "/tools"
	// CAFile has the run's CA alone, and CABundle any of the host's too.
	CAFile   = FilesDir + "/ca.pem"
	CABundle = FilesDir + "/ca-bundle.pem"
)

// JoinedDir is where the tree of an ecosystem with no Installed folder is mounted.
// It lies in a writable folder, or Landlock would keep an installer from writing to its layer.
func JoinedDir(ecosystem string) string { return CacheDir + "/" + ecosystem }

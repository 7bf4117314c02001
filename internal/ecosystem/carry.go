package ecosystem

// Carry names what reading a lockfile takes beside the declaring files and what is gathered.
// A queued proposal carries them all, so that its signers need no checkout.
type Carry struct {
	// Settings lie in or above the lockfile's folder, and may hold credentials, which stay behind.
	Settings []string
	// Marks lie beside a declaring file, and count only by being there. One that ends in a slash is a folder.
	Marks []string
	// Named is nil unless a project names further files.
	Named Carrier
	// Only has the patterns that such a file must match too, so that a branch cannot name its author's secrets.
	Only []string
}

// A Carrier finds the files that a project names.
type Carrier interface {
	// Carried returns patterns for them, from the lockfile's folder.
	Carried(Lockfile) []string
}

package ecosystem

// Carry names what reading a lockfile takes beside the declaring files and what is gathered.
// A queued proposal carries them all, so that its signers need no checkout.
type Carry struct {
	// Settings lie in or above the lockfile's folder, and may hold credentials, which stay behind.
	Settings []string
	// Marks lie beside a declaring file, and count only by being there. One that ends in a slash is a folder.
	Marks []string
	// Inputs, if set, returns patterns for further files, from the lockfile's folder.
	Inputs func(Lockfile) []string
}

package ecosystem

import "io"

// A Citing is a Registry whose build plugins may depend on a published release of the very project that they build.
type Citing interface {
	// Cites returns the names that an artifact depends on.
	Cites(pin *Pin, content io.Reader) []string
}

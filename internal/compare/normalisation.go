package compare

// A Normalisation names one way in which a file may differ between two honest builds.
//
// Two files are equivalent if they are equal once every normalisation has been applied to both, in order.
// So Apply must keep all that could change what an installer or a program does, and must give up on what it does not understand.
type Normalisation struct {
	// Name is shown with the verdict. The manual gives the reason for each.
	Name string
	// Members is a pattern of path.Match for the files that it applies to.
	Members string
	// Apply returns a file's content without that difference. For one that it does not understand, it returns the content as it is.
	Apply func(Member) []byte
}

// A Member is one file of an archive. It is nobody's word but its publisher's.
type Member struct {
	Name string
	// Content is nil if only the other archive has the file. If Apply returns nil too, the file counts as absent.
	Content []byte
	// Files has every regular file of the same archive, by name, as it was before any normalisation.
	Files map[string]FileSum
	// Read returns one of Files as it was, if any normalisation applies to it. Else it returns nil.
	Read func(name string) []byte
}

// A FileSum identifies a file's content.
type FileSum struct {
	Size   int64
	SHA256 [32]byte
}

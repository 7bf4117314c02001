package policy

import (
	"fmt"
	"slices"
)

// laterKeys are the blocks, and the keys in blocks, that the first release does not know. It refuses a policy that has one.
var laterKeys = []string{
	"advisories", "approval.admit", "approval.reuse", "approval.reuse_from", "image.unsigned", "package." + byRebuildKey, "plugin.evidence",
	"queue",
}

// LaterKeys returns those in a policy for which every member needs a later provgate than the first release.
func LaterKeys(text []byte) (keys []string) {
	top, err := syntax("sandbox.hcl", text)
	if err != nil {
		return nil
	}
	used := map[string]bool{}
	for _, block := range top.body.Blocks {
		used[block.Type] = true
		for name := range block.Body.Attributes {
			used[block.Type+"."+name] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(laterKeys), func(key string) bool { return !used[key] })
}

// WithQueue adds a queue to a policy that has none.
func WithQueue(text []byte, location string) []byte {
	return fmt.Appendf(slices.Clone(text), "\nqueue {\n  location = %s\n}\n", quote(location))
}

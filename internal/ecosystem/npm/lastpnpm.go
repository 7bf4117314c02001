package npm

import (
	"bytes"
	"sync/atomic"

	"go.yaml.in/yaml/v3"

	"github.com/provgate/provgate/internal/decode"
)

type parsedPnpm struct {
	data     []byte
	document *yaml.Node
}

// lastPnpm spares the layout from parsing the lockfile that its approval has just parsed.
var lastPnpm atomic.Pointer[parsedPnpm]

// keepPnpm takes a lockfile's first document. A very large one is not worth its memory, since no layout may follow.
func keepPnpm(data []byte, document *yaml.Node) {
	if len(data) <= 2<<20 {
		lastPnpm.Store(&parsedPnpm{bytes.Clone(data), document})
	}
}

// decodePnpm is decode.YAML. It uses a kept document up, since decoding rearranges one.
func decodePnpm(data []byte, into any) error {
	if last := lastPnpm.Swap(nil); last != nil && bytes.Equal(last.data, data) {
		return decode.YAMLNode(last.document, into)
	}
	return decode.YAML(data, into)
}

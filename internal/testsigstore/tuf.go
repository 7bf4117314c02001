package testsigstore

import (
	"crypto"
	"fmt"
	"path"
	"time"

	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/theupdateframework/go-tuf/v2/metadata"
)

// A TUF repository distributes roots as Sigstore's does.
type TUF struct{ signer signature.Signer }

// NewTUF makes one with a new key.
func NewTUF() *TUF { return &TUF{must(signature.LoadSigner(newKey(), crypto.SHA256))} }

// Publish returns the repository's files by URL path. Its first root is /1.root.json.
func (t *TUF) Publish(targets map[string][]byte) map[string][]byte {
	expires := time.Now().Add(time.Hour).UTC().Truncate(time.Second)
	root := metadata.Root(expires)
	listed := metadata.Targets(expires)
	files := map[string][]byte{}
	for _, role := range metadata.TOP_LEVEL_ROLE_NAMES {
		must(0, root.Signed.AddKey(must(metadata.KeyFromPublicKey(must(t.signer.PublicKey()))), role))
	}
	for name, content := range targets {
		target := must(metadata.TargetFile().FromBytes(name, content, "sha256"))
		dir, base := path.Split(name)
		listed.Signed.Targets[name] = target
		files[fmt.Sprintf("/targets/%s%s.%s", dir, target.Hashes["sha256"], base)] = content
	}
	files["/1.root.json"] = signed(t, root)
	files["/1.targets.json"] = signed(t, listed)
	files["/1.snapshot.json"] = signed(t, metadata.Snapshot(expires))
	files["/timestamp.json"] = signed(t, metadata.Timestamp(expires))
	return files
}

func signed[T metadata.Roles](t *TUF, role *metadata.Metadata[T]) []byte {
	must(role.Sign(t.signer))
	return must(role.ToBytes(false))
}

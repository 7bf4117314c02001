package maven

import (
	"crypto/md5"
	"math/big"
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

// Where the wrappers keep their downloads, in a home.
const (
	mavenHome     = ".m2"
	gradleWrapper = ".gradle/wrapper"
)

// Settle links the read-only distribution into a folder in memory, under each name that some wrapper gives its download.
// A wrapper that looks elsewhere gets the same archive from the gate.
func (toolbox) Settle(tool ecosystem.Lockfile, dir, home string) ecosystem.Setup {
	d := distributionOf(tool)
	if tool.Tool != d.wrapper {
		return ecosystem.Setup{}
	}
	opened := path.Join(dir, distributionDir, openedDir)
	folder := strings.TrimSuffix(strings.TrimSuffix(d.stem(), "-bin"), "-all")
	if d.buildTool == gradleTool {
		place := path.Join(home, gradleWrapper, "dists", d.stem(), md5Name(d.address))
		return ecosystem.Setup{
			Fleeting: []string{path.Join(home, gradleWrapper)},
			Links:    map[string]string{place + "/" + folder: opened},
			Files:    map[string][]byte{place + "/" + d.file() + ".ok": nil},
		}
	}
	dists := path.Join(home, mavenHome, "wrapper/dists")
	// The first is for the script that needs no jar. The jars have used two hashes, and want the archive too.
	links := map[string]string{path.Join(dists, folder, hexName(stringHash(d.address))): opened}
	for _, hash := range []string{hexName(uriHash(d.address)), md5Name(d.address)} {
		links[path.Join(dists, d.stem(), hash, folder)] = opened
		links[path.Join(dists, d.stem(), hash, d.file())] = path.Join(dir, distributionDir, wholeFile)
	}
	return ecosystem.Setup{Fleeting: []string{path.Join(home, mavenHome)}, Links: links}
}

func md5Name(address string) string {
	sum := md5.Sum([]byte(address)) //nolint:gosec // it only names a folder
	return new(big.Int).SetBytes(sum[:]).Text(36)
}

func hexName(hash uint32) string { return strconv.FormatUint(uint64(hash), 16) }

// stringHash is Java's String.hashCode, for ASCII.
func stringHash(text string) uint32 { return extendHash(0, text) }

func extendHash(hash uint32, text string) uint32 {
	for _, c := range []byte(text) {
		hash = 31*hash + uint32(c)
	}
	return hash
}

// uriHash is Java's URI.hashCode, for an address with no login, query or fragment.
func uriHash(address string) uint32 {
	u, err := url.Parse(address)
	if err != nil {
		return 0
	}
	port, err := strconv.Atoi(u.Port())
	if err != nil {
		port = -1
	}
	hash := 127*stringHash(u.Scheme) + stringHash(u.EscapedPath())
	return extendHash(hash, strings.ToLower(u.Hostname())) + uint32(1949*port) //nolint:gosec // it wraps in Java too
}

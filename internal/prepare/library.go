package prepare

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/treestore"
)

// A sandbox chooses what it seems to build, so what is noted for one run is bounded.
const (
	maxLibraries = 4
	maxParts     = 500
)

// Libraries lets projects share the work of compiling a standard library. It follows the builds of one run.
//
// A build gets a copy of the sealed library in its private home, so no sandbox of a project sees the original. What the
// build compiles all the same is noted by name, and [Libraries.Complete] has it compiled again where no project has a say.
type Libraries struct {
	session *session.Session
	trees   compose.Trees
	rehash  bool
	builds  map[string]*libraryBuild // by variant
}

// A libraryBuild stands for all of a run's builds with one toolchain and one choice of settings.
type libraryBuild struct {
	*Libraries
	library  ecosystem.Library
	request  libraryRequest
	compiled map[string]bool
}

// NewLibraries does nothing until a build starts. The trees are the run's, for the toolchains among them.
func NewLibraries(s *session.Session, trees compose.Trees, rehash bool) *Libraries {
	return &Libraries{session: s, trees: trees, rehash: rehash, builds: map[string]*libraryBuild{}}
}

// Started implements job.Follower.
func (l *Libraries) Started(p sandbox.Program, home string) job.Follower {
	if build := l.begin(p, home); build != nil {
		return build
	}
	return l
}

// Started implements job.Follower.
func (b *libraryBuild) Started(p sandbox.Program, home string) job.Follower {
	if part := b.library.Compiles(p.Args); part != "" && len(b.compiled) < maxParts {
		b.compiled[part] = true
	}
	if inner := b.begin(p, home); inner != nil {
		return inner
	}
	return b
}

// begin returns the build that a program starts, or nil. Before the first of its kind, it stocks the home.
func (l *Libraries) begin(p sandbox.Program, home string) *libraryBuild {
	for _, eco := range all.Ecosystems {
		library, has := eco.(ecosystem.Library)
		if !has || !library.StartsBuild(p.Args) {
			continue
		}
		env, _ := p.Surroundings()
		settings, usesCache := library.BuildSettings(p.Args, env)
		loaded := p.Loaded()
		toolchains := toolchainsOf(l.session, eco, l.trees)
		i := slices.IndexFunc(toolchains, func(t toolchain) bool { return t.driver == loaded })
		if !usesCache || i < 0 {
			continue
		}
		variant := toolchains[i].variant(settings)
		if l.builds[variant] == nil && len(l.builds) < maxLibraries {
			request := libraryRequest{Ecosystem: eco.Name(), Tool: toolchains[i].tool, Manifest: toolchains[i].manifest, Settings: settings}
			l.builds[variant] = &libraryBuild{Libraries: l, library: library, request: request, compiled: map[string]bool{}}
			_ = l.stock(home, library.BuildCache(), variant) // what is missing, the build compiles
		}
		return l.builds[variant]
	}
	return nil
}

// stock copies a sealed library into a home's build cache, unless a mark there says that this has been done.
func (l *Libraries) stock(home, cache, variant string) error {
	sealed, err := l.session.Store.FindUnpinned(variant)
	if err == nil && l.rehash {
		sealed, err = l.session.Store.Rehash(sealed, nil)
	}
	if err != nil {
		return err
	}
	defer sealed.Close()
	// The sandbox is running, and may put a link anywhere in its home.
	root, err := os.OpenRoot(home)
	if err != nil {
		return err
	}
	defer root.Close()
	mark := path.Join(cache, "provgate-"+sealed.Digest().Hex())
	if _, err := root.Lstat(mark); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := copyCache(root, cache, sealed); err != nil {
		return err
	}
	return root.Mkdir(mark, 0o755)
}

// copyCache adds the files of a sealed library to a folder, and changes none that is there.
func copyCache(root *os.Root, to string, sealed *treestore.Snapshot) error {
	from := filepath.Join(sealed.Dir(), ecosystem.LibraryCache)
	var copying errgroup.Group
	copying.SetLimit(4)
	err := fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return root.MkdirAll(path.Join(to, name), 0o755)
		case entry.Type().IsRegular():
			copying.Go(func() error { return copyNew(root, path.Join(to, name), filepath.Join(from, name)) })
		}
		return nil
	})
	return errors.Join(err, copying.Wait())
}

// copyNew never makes a hard link, through which a project could write to the original.
func copyNew(root *os.Root, name, source string) error {
	original, err := os.Open(source)
	if err != nil {
		return err
	}
	defer original.Close()
	created, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	_, err = io.Copy(created, original)
	if err = errors.Join(err, created.Close()); err != nil {
		return errors.Join(err, root.Remove(name))
	}
	return nil
}

// requests returns what the run has compiled and no sealed library holds.
func (l *Libraries) requests() (requests []libraryRequest) {
	for variant, build := range l.builds {
		if len(build.compiled) == 0 {
			continue
		}
		if sealed, err := l.session.Store.FindUnpinned(variant); err == nil {
			for _, part := range partsOf(sealed) {
				delete(build.compiled, part)
			}
			_ = sealed.Close()
		}
		if build.request.Parts = slices.Sorted(maps.Keys(build.compiled)); len(build.request.Parts) > 0 {
			requests = append(requests, build.request)
		}
	}
	return requests
}

func partsOf(sealed *treestore.Snapshot) []string {
	listed, _ := os.ReadFile(filepath.Join(sealed.Dir(), ecosystem.LibraryParts)) // at worst they are compiled again
	return strings.Fields(string(listed))
}

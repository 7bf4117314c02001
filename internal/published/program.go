package published

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"github.com/provgate/provgate/internal/build"
	"github.com/provgate/provgate/internal/compare"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/provenance"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// ErrNoProgram says that a file is one for package build: it does not tell its own build, or a recipe may have made it.
var ErrNoProgram = errors.New("it is not rebuilt by its own account")

// A Program is what a report says of a compiled one. Its strings are outside text.
type Program struct {
	Name string `json:"name"`
	// Verdict is its own, which an archive's may not be.
	Verdict string `json:"verdict,omitzero"`
	// Settings are those of the build. Unexplained is the data among them that the source does not have.
	Settings    []string `json:"settings,omitempty"`
	Unexplained []string `json:"unexplained,omitempty"`
	// Member is its name in an archive, and Beside has the other files there that are the source's own.
	Member string   `json:"member,omitzero"`
	Beside []string `json:"beside,omitempty"`
}

// A programRebuild is the work on one file that is, or holds, a compiled program.
type programRebuild struct {
	rebuild
	file string
	// consent is to approving the toolchain.
	consent bool

	ecosystem  ecosystem.Ecosystem
	executable ecosystem.Executable
	content    []byte
	origin     ecosystem.ExecutableOrigin
}

// RebuildProgram repeats the build that a compiled program describes, compares, and signs a match.
// A difference and a build that fails are verdicts, and no errors.
func RebuildProgram(ctx context.Context, s *session.Session, file string, o Options, consent bool) (_ *Rebuilt, err error) {
	r := &programRebuild{file: s.Project.Locate(file), consent: consent}
	r.session = s
	r.Options = o
	r.Repositories = cmp.Or(o.Repositories, &r.own)
	defer r.own.Close()
	r.report = &Rebuilt{Rebuilt: build.Rebuilt{Artifact: file}, Program: &Program{}}
	r.report.Verdict = CouldNotBuild
	if (o.Commit == "" && build.IsOwn(s, r.file)) || !r.read() {
		return nil, ErrNoProgram
	}
	r.report.Digest = r.report.Digests[0]
	var unrepeatable error
	r.origin, unrepeatable = r.executable.Origin()
	r.report.Program.Name = r.origin.Program
	unplaced := r.locate()
	if o.Commit == "" && (unplaced != nil || r.mayBeOfRecipe(ctx)) {
		return nil, ErrNoProgram
	}
	if unplaced != nil {
		return nil, unplaced
	}
	if unrepeatable != nil {
		r.report.Failure = failureOf(unrepeatable)
		return r.report, nil
	}
	return r.report, r.run(ctx)
}

// read reports whether the file is a program, or a release's archive with one. Any other kind of archive may be a package.
func (r *programRebuild) read() bool {
	limits := r.session.Policy.Limits
	real, err := filepath.EvalSymlinks(r.file)
	if err != nil {
		return false
	}
	content, err := ecosystem.ReadProjectFile(filepath.Dir(real), filepath.Base(real), limits.Artifact)
	if err != nil {
		return false
	}
	if r.report.Digests, err = provenance.DigestFile(r.file); err != nil || r.report.Digests[0] != manifest.Sum(content) {
		return false
	}
	if r.recognise(content) || (!strings.HasSuffix(r.file, ".zip") && !strings.HasSuffix(r.file, ".tar.gz")) {
		return r.executable != nil
	}
	r.report.Program.Member, err = compare.FindMember(r.file, limits, r.recognise)
	return err == nil && r.executable != nil
}

func (r *programRebuild) recognise(content []byte) bool {
	for _, eco := range all.Ecosystems {
		if read := eco.Traits().Executable; read != nil && r.executable == nil {
			r.ecosystem = eco
			r.executable = read(content)
			r.content = content
		}
	}
	return r.executable != nil
}

// locate chooses the repository: by the user's word, or the program's own.
func (r *programRebuild) locate() (err error) {
	claims := r.origin.Claims
	r.place = place{address: string(upstream.Hearsay(claims.Repository)), named: claims.RepositoryIn, hearsay: true}
	if r.Source != "" {
		r.place, err = parsePlace(r.session, r.Source)
	}
	return err
}

// mayBeOfRecipe reports whether a recipe could give this file. One that provgate chooses cannot make a program that
// names a commit or a release, since it builds neither a git checkout nor a fetched package. The source's own can make anything.
func (r *programRebuild) mayBeOfRecipe(ctx context.Context) bool {
	switch {
	case r.origin.Release == nil && r.origin.Claims.Commit == "":
		return true
	case r.Source == "":
		return filetree.Exists(filepath.Join(r.session.Project.Dir, policy.RecipeFile))
	case r.place.commit == "":
		return r.place.local && filetree.Exists(filepath.Join(r.place.address, r.place.folder, policy.RecipeFile))
	}
	if r.open(ctx) != nil {
		return true
	}
	files, err := r.files(ctx, r.resolve(ctx, r.place.commit))
	if err != nil {
		return true
	}
	defer files.Close()
	_, err = fs.Stat(files, path.Join(r.place.folder, policy.RecipeFile))
	return err == nil
}

package verify

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/provgate/provgate/internal/imagefile"
	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/manifest"
)

// A CheckedImage is the verdict on one reference.
type CheckedImage struct {
	Given string
	Image
	// Approved is what the reference was last approved as, or "".
	Approved manifest.Digest
	Err      error
}

// Images checks the references, and those that the files name, each once.
// A file in a folder that cannot be read has a verdict of its own, so that the others are still checked.
func Images(ctx context.Context, s *session.Session, references, files []string, o ImageOptions) ([]CheckedImage, error) {
	var uses []imagefile.Use
	for _, given := range references {
		uses = append(uses, imagefile.Use{Reference: given})
	}
	var unread problem.List
	for _, file := range files {
		if isFolder(s, file) {
			named, problems := imagefile.ReadFolder(s.Project.Locate(file), s.Policy.Limits.Document)
			uses = append(uses, named...)
			unread = append(unread, problems...)
			continue
		}
		named, err := imagesIn(s, file)
		if err != nil {
			return nil, err
		}
		uses = append(uses, named...)
	}
	seen := map[string]bool{}
	uses = slices.DeleteFunc(uses, func(use imagefile.Use) bool {
		defer func() { seen[use.Reference] = true }()
		return seen[use.Reference]
	})
	checked := make([]CheckedImage, len(uses))
	var checks errgroup.Group
	checks.SetLimit(4)
	for i, use := range uses {
		checks.Go(func() error {
			c := &checked[i]
			// In a file, oci:x is an image of that name, and never a folder.
			c.Given = use.Reference
			if use.File != "" {
				use.Reference = oci.RegistryPrefix + use.Reference
			}
			c.check(ctx, s, use.Reference, o)
			if c.Err != nil && use.File != "" {
				c.Err = fmt.Errorf("%s:%d: %w", s.Project.Relative(s.Project.Locate(use.File)), use.Line, c.Err)
			}
			return nil
		})
	}
	err := checks.Wait()
	for _, failure := range unread {
		checked = append(checked, CheckedImage{Err: failure})
	}
	return checked, err
}

func isFolder(s *session.Session, file string) bool {
	info, err := os.Stat(s.Project.Locate(file))
	return file != "-" && err == nil && info.IsDir()
}

// check reads the trust repository while the registry answers. A layout's name is known only afterwards.
func (c *CheckedImage) check(ctx context.Context, s *session.Session, given string, o ImageOptions) {
	var lookup sync.WaitGroup
	defer lookup.Wait()
	if wanted, err := oci.ParseReference(given); err == nil && !strings.HasPrefix(given, oci.LayoutPrefix) {
		lookup.Go(func() { c.Approved = s.ApprovedDigest(wanted) })
	}
	if c.Image, c.Err = OneImage(ctx, s, given, o); c.Err == nil && c.layout != nil {
		c.Approved = s.ApprovedDigest(c.Reference)
	}
}

func imagesIn(s *session.Session, file string) ([]imagefile.Use, error) {
	limit := s.Policy.Limits.Document
	if file != "-" {
		data, err := s.ReadDocument(file)
		if err != nil {
			return nil, err
		}
		return imagefile.Read(s.Project.Locate(file), data, limit)
	}
	data, err := io.ReadAll(io.LimitReader(os.Stdin, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, problem.Refuse("standard input: it is larger than the limit for a document")
	}
	return imagefile.Read(file, data, limit)
}

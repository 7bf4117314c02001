package objects

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/provgate/provgate/internal/durable"
)

const (
	listPage    = 1000    // names that are asked for at a time
	maxListPage = 4 << 20 // bytes of one answer
)

// A Shared is a flat Store that strangers write to as well, and whose files can be listed and removed.
type Shared interface {
	Store
	// List returns at most limit of the files whose names start with prefix, in no order.
	List(ctx context.Context, prefix string, limit int) ([]Listed, error)
	// Delete succeeds if the file is gone already.
	Delete(ctx context.Context, name string) error
}

// Listed describes a file. Its fields are named as S3 names them.
type Listed struct {
	Name     string    `xml:"Key"`
	Size     int64     `xml:"Size"`
	Modified time.Time `xml:"LastModified"`
}

// A Listing is a page of S3's answer to ListObjectsV2. A web server that is opened as a Shared must answer with one too.
type Listing struct {
	XMLName xml.Name `xml:"ListBucketResult"`
	Files   []Listed `xml:"Contents"`
	Next    string   `xml:"NextContinuationToken,omitempty"`
}

// OpenShared is Open for a Shared. A web server must take writes, and is sent the token unless that is empty.
func OpenShared(location, token string) (Shared, error) {
	store, err := Open(location)
	if err != nil {
		return nil, err
	}
	remote, isRemote := store.(*web)
	if !isRemote {
		return sharedFolder(store.(folder)), nil
	}
	if remote.sign != nil {
		bucket, prefix, _ := strings.Cut(strings.TrimPrefix(remote.base.Path, "/"), "/")
		top := *remote.base
		top.Path = "/" + bucket
		return sharedWeb{web: remote, top: top, prefix: strings.TrimPrefix(prefix+"/", "/")}, nil
	}
	remote.sign = func(r *http.Request) error {
		if token != "" {
			r.Header.Set("Authorization", "Bearer "+token)
		}
		return nil
	}
	return sharedWeb{web: remote, top: *remote.base}, nil
}

// A sharedWeb is listed at top, where its files' names start with prefix.
type sharedWeb struct {
	*web
	top    url.URL
	prefix string
}

func (w sharedWeb) List(ctx context.Context, prefix string, limit int) (files []Listed, err error) {
	query := url.Values{"list-type": {"2"}, "prefix": {w.prefix + prefix}, "delimiter": {"/"}}
	// Pages are counted too, since a server could send empty ones for ever.
	for range limit/listPage + 1 {
		address := w.top
		address.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
		raw, _, err := Read(ctx, &web{base: &address, sign: w.sign}, "/", maxListPage)
		if err != nil {
			return nil, err
		}
		var page Listing
		if err := xml.Unmarshal(raw, &page); err != nil {
			return nil, fmt.Errorf("%s answered with no list of files: %w", w.base.Host, err)
		}
		for _, file := range page.Files {
			if strings.HasPrefix(file.Name, w.prefix+prefix) { // a server may ignore what was asked
				file.Name = file.Name[len(w.prefix):]
				files = append(files, file)
			}
		}
		if page.Next == "" || len(files) >= limit {
			break
		}
		query.Set("continuation-token", page.Next)
	}
	return files[:min(len(files), limit)], nil
}

func (w sharedWeb) Delete(ctx context.Context, name string) error {
	response, err := w.send(ctx, http.MethodDelete, name, nil, Any)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return response.Body.Close()
}

// A sharedFolder follows no link, waits for no pipe and takes no lock, since another user could have put or could hold each.
type sharedFolder string

func (f sharedFolder) path(name string) string { return filepath.Join(string(f), filepath.Base(name)) }

func (f sharedFolder) Get(_ context.Context, name string) (io.ReadCloser, Tag, error) {
	file, err := os.OpenFile(f.path(name), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if errors.Is(err, syscall.ELOOP) || errors.Is(err, fs.ErrPermission) {
		return nil, "", fs.ErrNotExist
	} else if err != nil {
		return nil, "", err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, "", errors.Join(err, file.Close())
	}
	return file, tagOf(info), nil
}

// Put leaves a file that the other users can read, whatever the umask.
func (f sharedFolder) Put(_ context.Context, name string, content *io.SectionReader, expected Tag) error {
	if expected != Any {
		return errors.ErrUnsupported
	}
	if err := os.MkdirAll(string(f), 0o777); err != nil {
		return err
	}
	staged, err := renameio.NewPendingFile(f.path(name), renameio.WithTempDir(string(f)), renameio.WithStaticPermissions(0o644))
	if err != nil {
		return err
	}
	defer staged.Cleanup() //nolint:errcheck // nothing is left once it is renamed
	if _, err := io.Copy(staged, content); err != nil {
		return err
	}
	if err := staged.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return durable.SyncDir(string(f))
}

func (f sharedFolder) List(_ context.Context, prefix string, limit int) (files []Listed, err error) {
	dir, err := os.Open(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer dir.Close()
	for len(files) < limit {
		entries, err := dir.ReadDir(listPage)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if !entry.Type().IsRegular() || !strings.HasPrefix(entry.Name(), prefix) {
				continue
			}
			if info, err := entry.Info(); err == nil { // or else it has just been removed
				files = append(files, Listed{entry.Name(), info.Size(), info.ModTime()})
			}
		}
	}
	return files[:min(len(files), limit)], nil
}

func (f sharedFolder) Delete(_ context.Context, name string) error {
	if err := os.Remove(f.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Delete removes a file from a store that [Open] returned. It succeeds if the file is gone already.
func Delete(ctx context.Context, s Store, name string) error {
	if remote, isRemote := s.(*web); isRemote {
		return sharedWeb{web: remote}.Delete(ctx, name)
	}
	path := filepath.Join(string(s.(folder)), filepath.Clean("/"+name))
	return sharedFolder(filepath.Dir(path)).Delete(ctx, path)
}

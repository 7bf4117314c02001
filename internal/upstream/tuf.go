package upstream

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/theupdateframework/go-tuf/v2/metadata"
	"github.com/theupdateframework/go-tuf/v2/metadata/fetcher"
)

type tufFetcher func(url string, limit int64) ([]byte, error)

func (f tufFetcher) DownloadFile(url string, limit int64, _ time.Duration) ([]byte, error) {
	return f(url, limit)
}

// ForTUF lets go-tuf use this client. Its own has no timeout and ignores --offline.
func (c *Client) ForTUF(ctx context.Context) fetcher.Fetcher {
	return tufFetcher(func(url string, limit int64) (data []byte, err error) {
		data, err = c.Bytes(ctx, Request{URL: url, Limit: limit, FixedLimit: true})
		// This is how it learns that there is no newer root.
		if errors.Is(err, ErrNotFound) {
			return nil, &metadata.ErrDownloadHTTP{StatusCode: http.StatusNotFound, URL: url}
		}
		return data, err
	})
}

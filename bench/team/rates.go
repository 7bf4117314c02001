//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	rounds      = 5
	roundTime   = "2s"
	connections = "32"

	crowdSize, crowdRequests = 1000, 5
)

// measureRates prints the mirror row. As in the other rows, the ratio is of times: more is slower.
func measureRates(ctx context.Context, dir string) error {
	if _, err := exec.LookPath("wrk"); err != nil {
		fmt.Println("| mirror | wrk | not installed | | | |")
		return nil
	}
	s, err := newSite(dir)
	if err != nil {
		return err
	}
	defer s.registry.Close()
	if err := errors.Join(s.write("summary.lua", wrkSummary), inTurn(s.provgate(ctx, "admin", "approve", "--yes"))); err != nil {
		return err
	}
	var servers []*server
	for _, start := range []func(context.Context) (*server, error){s.startProvgate, s.startNginx, s.startVerdaccio} {
		started, err := start(ctx)
		var missing *fs.PathError
		if len(servers) > 0 && errors.As(err, &missing) && missing.Op == "fork/exec" {
			fmt.Printf("| mirror | %s | not installed | | | |\n", missing.Path)
			continue
		}
		if err != nil {
			return err
		}
		defer started.stop()
		if err := fetchAndCompare(ctx, http.DefaultClient, started.url, s.sample.Tarball); err != nil {
			return fmt.Errorf("%s: %w", started.name, err)
		}
		servers = append(servers, started)
	}
	if err := s.printRates(ctx, servers); err != nil {
		return err
	}
	return s.printCrowds(ctx, servers)
}

// printRates lets the servers take turns. The first round only warms up.
func (s *site) printRates(ctx context.Context, servers []*server) error {
	rates := make([][]float64, len(servers))
	for round := range rounds + 1 {
		for i, server := range servers {
			rate, err := s.wrk(ctx, server.url)
			if err != nil {
				return fmt.Errorf("%s: %w", server.name, err)
			}
			if round > 0 {
				rates[i] = append(rates[i], rate)
			}
		}
	}
	for i, server := range servers {
		peak, err := server.peakKB()
		if err != nil {
			return err
		}
		slices.Sort(rates[i])
		median := rates[i][rounds/2]
		fmt.Printf("| mirror | %s | %.0f requests/s | %.0f requests/s | %.2fx | %d MB |\n", server.name, median, rates[i][rounds-1],
			rates[0][rounds/2]/median, peak/1000)
	}
	return nil
}

// A script that looked at each body would make wrk the slowest part. The crowd compares them.
const wrkSummary = `
function done(s)
	local e = s.errors
	print(string.format("summary %d %d %d %d", s.requests, s.duration, s.bytes, e.connect + e.read + e.write + e.status + e.timeout))
end
`

func (s *site) wrk(ctx context.Context, url string) (perSecond float64, err error) {
	output, err := exec.CommandContext(ctx, "wrk", "-t1", "-c"+connections, "-d"+roundTime, "-s", s.path("summary.lua"), url).CombinedOutput()
	var requests, microseconds, received, failures int64
	_, summary, _ := bytes.Cut(output, []byte("\nsummary"))
	if err == nil {
		_, err = fmt.Sscan(string(summary), &requests, &microseconds, &received, &failures)
	}
	if err == nil && (requests == 0 || failures > 0 || received < requests*int64(len(s.sample.Tarball))) {
		err = errors.New("replies were missing, short or errors")
	}
	if err != nil {
		return 0, fmt.Errorf("wrk: %w\n%s", err, output)
	}
	return float64(requests) / float64(microseconds) * 1e6, nil
}

// printCrowds only counts a peer's errors. One of provgate's also fails the row.
func (s *site) printCrowds(ctx context.Context, servers []*server) (err error) {
	for i, server := range servers {
		failures, first := crowd(ctx, server.url, s.sample.Tarball)
		peak, peakErr := server.peakKB()
		if peakErr != nil {
			return errors.Join(first, peakErr)
		}
		fmt.Printf("| mirror | %s, %d connections | %d errors in %d | | | %d MB |\n", server.name, crowdSize, failures, crowdSize*crowdRequests,
			peak/1000)
		if i == 0 {
			err = first
		}
	}
	return errors.Join(err, ctx.Err())
}

// crowd has all its connections open at once. Unlike wrk, it also notices one that is never answered.
func crowd(ctx context.Context, url string, want []byte) (failures int64, first error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var failed atomic.Int64
	var once sync.Once
	var connected, done sync.WaitGroup
	connected.Add(crowdSize)
	for range crowdSize {
		client := &http.Client{Transport: &http.Transport{DisableCompression: true}}
		defer client.CloseIdleConnections()
		done.Go(func() {
			for i := range crowdRequests {
				if err := fetchAndCompare(ctx, client, url, want); err != nil {
					failed.Add(1)
					once.Do(func() { first = err })
				}
				if i == 0 {
					connected.Done()
					connected.Wait()
				}
			}
		})
	}
	done.Wait()
	return failed.Load(), first
}

func fetchAndCompare(ctx context.Context, client *http.Client, url string, want []byte) error {
	got := bytes.NewBuffer(make([]byte, 0, len(want)+bytes.MinRead))
	if err := fetch(ctx, client, url, got); err != nil {
		return err
	}
	if !bytes.Equal(got.Bytes(), want) {
		return errWrongBytes
	}
	return nil
}

var errWrongBytes = errors.New("it served other bytes than were published")

func fetch(ctx context.Context, client *http.Client, url string, to io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	reply, err := client.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(io.LimitReader(reply.Body, 500)) // only to explain
		return fmt.Errorf("%s: %s", reply.Status, body)
	}
	_, err = io.Copy(to, reply.Body)
	return err
}

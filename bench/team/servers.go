//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/provgate/provgate/internal/testregistry"
)

const verdaccioRelease = "verdaccio@6.1.6"

// A server offers the sample's tarball at url, and writes its access log to the null device.
type server struct {
	name, url string
	cmd       *exec.Cmd
	exited    chan struct{}
}

// start returns once the server accepts connections. command is given a free address on loopback.
func start(name, path string, command func(address string) (*exec.Cmd, error)) (*server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := listener.Addr().String()
	cmd, err := command(address)
	if err := errors.Join(err, listener.Close()); err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	// Killing nginx would leave its workers behind.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.Stderr = &stderr
	cmd.WaitDelay = 5 * time.Second
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s := &server{name: name, url: "http://" + address + path, cmd: cmd, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // it ends by a signal
		close(s.exited)
	}()
	for {
		if conn, err := net.Dial("tcp", address); err == nil {
			return s, conn.Close()
		}
		select {
		case <-s.exited:
			return nil, fmt.Errorf("%s did not start:\n%s", name, &stderr)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (s *server) stop() {
	_ = s.cmd.Cancel() // it may have ended already
	<-s.exited
}

// peakKB is the largest resident set that the server, or any one of its workers, has had.
func (s *server) peakKB() (peak int64, err error) {
	pid := fmt.Sprint(s.cmd.Process.Pid)
	workers, err := os.ReadFile("/proc/" + pid + "/task/" + pid + "/children")
	if err != nil {
		return 0, err
	}
	for _, pid := range append(strings.Fields(string(workers)), pid) {
		status, err := os.ReadFile("/proc/" + pid + "/status")
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		var kB int64
		if _, scanErr := fmt.Sscan(rest, &kB); scanErr != nil {
			return 0, cmp.Or(err, scanErr)
		}
		peak = max(peak, kB)
	}
	return peak, nil
}

func (s *site) startProvgate(ctx context.Context) (*server, error) {
	return start("provgate serve", "/npm"+tarballPath, func(address string) (*exec.Cmd, error) {
		return s.provgate(ctx, "admin", "serve", "--all", "--listen", address), nil
	})
}

// The user line keeps root's workers able to read the scratch folder. For anybody else it is ignored.
const nginxConfig = `
daemon off;
user root;
worker_processes auto;
worker_rlimit_nofile 4096;
pid nginx.pid;
events { worker_connections 4096; }
http {
	access_log /dev/null;
	sendfile on;
	tcp_nopush on;
	keepalive_requests 1000000;
	client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
	server { listen %s backlog=4096; root files; }
}
`

func (s *site) startNginx(ctx context.Context) (*server, error) {
	program, err := exec.LookPath("nginx")
	if err != nil {
		program = "/usr/sbin/nginx"
	}
	return start("nginx", tarballPath, func(address string) (*exec.Cmd, error) {
		return exec.CommandContext(ctx, program, "-e", "stderr", "-p", s.path("nginx"), "-c", "nginx.conf"), errors.Join(
			s.write("nginx/nginx.conf", fmt.Sprintf(nginxConfig, address)),
			s.write("nginx/files"+tarballPath, string(s.sample.Tarball)))
	})
}

// With no uplinks, it serves only what lies in its storage.
const verdaccioConfig = `
storage: ./storage
web: { enable: false }
uplinks: {}
packages: { "**": { access: $all } }
log: { type: stdout, format: json, level: http }
`

func (s *site) startVerdaccio(ctx context.Context) (*server, error) {
	listing := testregistry.JSON{"name": packageName, "versions": testregistry.JSON{}, "dist-tags": testregistry.JSON{}}
	if err := errors.Join(
		s.write("verdaccio/config.yaml", verdaccioConfig),
		s.write("verdaccio/storage/"+packageName+"/package.json", testregistry.Encode(listing)),
		s.write("verdaccio/storage"+strings.Replace(tarballPath, "/-/", "/", 1), string(s.sample.Tarball)),
		inTurn(exec.CommandContext(ctx, "npm", "install", "--prefix", s.path("verdaccio"), "--ignore-scripts", "--no-audit", "--prefer-offline",
			verdaccioRelease)),
	); err != nil {
		return nil, err
	}
	return start("verdaccio", tarballPath, func(address string) (*exec.Cmd, error) {
		cmd := exec.CommandContext(ctx, s.path("verdaccio/node_modules/.bin/verdaccio"), "--config", s.path("verdaccio/config.yaml"), "--listen",
			address)
		cmd.Env = append(os.Environ(), "NODE_ENV=production")
		return cmd, nil
	})
}

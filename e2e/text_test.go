//go:build linux

package e2e

import (
	"io"
	"net"
	"net/url"
	"strings"
	"testing"

	reg "github.com/provgate/provgate/internal/testregistry"
)

// steering has markup, both forms of a terminal's escape, a direction mark and a header of its own.
const steering = "<img src=x>\x1b[2J\u009b2J\u202e\r\nInjected: 1"

func (r result) staysText() result {
	r.w.Helper()
	return r.never("\x1b", "\u009b", "\u202e", "\nInjected")
}

func TestTextOfAProjectStaysText(t *testing.T) {
	w := newWorld(t)
	w.lockWith(JSON{"name": steering}, nil, w.public.Publish(pkg{Name: "left", Fields: JSON{"scripts": JSON{"postinstall": "echo " + steering}}}))
	w.write("package-lock.json", strings.Replace(w.read("package-lock.json"), `"app"`, reg.Encode(steering), 1))
	w.pg("approve", "--yes").ok().staysText()
	w.run("true", steering).ok().staysText()
	w.pg("status").ok().staysText()
	for _, command := range []string{"log", "log --json", "sbom"} {
		w.pg(strings.Fields(command)...).ok().staysText().prints("Injected")
	}
	w.pg("log", "--html").ok().staysText().prints("&lt;img").never("<img")
	w.serveMirror().ask("/").exits(200).staysText().prints("&lt;img").never("<img")
}

func TestTextOfALockfilesEntryStaysText(t *testing.T) {
	w := newWorld(t)
	left := w.publish("left")
	for _, entries := range []JSON{{"node_modules/" + steering: left.Locked()}, {"node_modules/left": left.Locked(JSON{"version": steering})}} {
		w.lockWith(nil, entries, left)
		w.pg("approve", "--yes").exits(125).staysText().says("cannot use package-lock.json", "Injected")
		w.pg("approve", "--yes", "--json").exits(125).staysText().prints("cannot use package-lock.json", "Injected")
	}
}

func TestTextOfARefusalStaysInItsHeader(t *testing.T) {
	w := newWorld(t)
	w.mirrorApproves(w.publish("left"))
	w.pg("revoke", "pkg:npm/left", "--reason", steering).ok().staysText()
	m := w.serveMirror()
	for path, wanted := range map[string]string{mirrorTarball("left"): "Injected", "/npm/" + url.PathEscape(steering): "HTTP/1.1 4"} {
		conn, err := net.Dial("tcp", strings.Trim(strings.TrimPrefix(m.url, "http:"), "/"))
		w.check(err)
		io.WriteString(conn, "GET "+path+" HTTP/1.1\r\nHost: "+conn.RemoteAddr().String()+"\r\nConnection: close\r\n\r\n")
		reply, _ := io.ReadAll(conn)
		conn.Close()
		result{w: w, args: []string{"", path}, stdout: string(reply)}.staysText().prints(wanted)
	}
	m.ask("/").exits(200).staysText().never("<img")
	m.stop().staysText()
}

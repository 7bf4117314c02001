//go:build linux

package e2e

import (
	"context"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/queue"
	"github.com/provgate/provgate/internal/testenv"
)

// In these tests 1.0.0 is approved, 1.1.0 is not, and 1.2.0 is revoked. The mirror has no queue.

func TestMirrorTellsJavaScriptWhyAVersionIsMissing(t *testing.T) {
	testenv.Need(t, "npm", "pnpm")
	w := newWorld(t)
	old := w.public.Publish(pkg{Name: "old"})
	w.lockWith(nil, JSON{"node_modules/old": JSON{"version": "1.0.0", "resolved": old.URL, "integrity": old.Integrity, "deprecated": "old"}},
		w.publish("left"), old)
	w.pg("approve", "--yes").ok()
	w.public.Publish(pkg{Name: "old", Version: "1.1.0"})
	w.public.Publish(pkg{Name: "left", Version: "1.1.0"})
	w.public.Publish(pkg{Name: "left", Version: "1.2.0"})
	w.pg("revoke", "pkg:npm/left@1.2.0").ok()
	for _, tool := range []string{"npm", "pnpm"} {
		m := w.serveMirror()
		c := m.client(tool, ".npmrc")
		c.write("package.json", "{}")
		add := func(specs string) result { return c.host("sh", "-c", tool+" add "+specs+" 2>&1") }
		add("left@1.1.0").fails().prints("provgate: refused left@1.1.0: no approved manifest pins it")
		add("left@1.2.0").fails().prints("left@1.2.0", "was revoked")
		add("'left@>=1' 'old@>=1' && cat node_modules/left/index.js node_modules/old/index.js").ok().prints("left@1.0.0", "old@1.0.0")
		m.stop().ok().prints(`"reason":"refused left@1.1.0`)
	}
	m := w.serveMirror()
	w.takeDown(w.public.Server)
	m.ask("/npm/left", "User-Agent: npm/11").exits(200).prints("1.0.0").never("1.1.0")
}

func TestMirrorTellsPythonWhyAVersionIsMissing(t *testing.T) {
	w := pythonWorld(t)
	w.write("requirements.txt", hashed(w.public.Wheel(release{Name: "left"})))
	w.pg("approve", "--yes").ok()
	w.public.Wheel(release{Name: "left", Version: "1.1.0"})
	w.public.Wheel(release{Name: "left", Version: "1.2.0"})
	w.pg("revoke", "pkg:pypi/left@1.2.0").ok()
	for tool, command := range map[string]string{"pip": "/usr/bin/pip install", "uv": "uv pip install --python /usr/bin/python3"} {
		m := w.serveMirror()
		c := m.client(tool, "settings")
		install := func(spec string) result { return c.host("sh", "-c", ". ~/settings; "+command+" --target lib "+spec) }
		install("left==1.1.0").fails().says("provgate: refused left@1.1.0: no approved manifest pins it")
		install("'left>1.1'").fails().says("provgate", "revoked")
		install("left && cat lib/left/__init__.py").ok().prints("left@1.0.0")
		m.stop().ok().prints(`"reason":"refused left@1.1.0`)
	}
}

func TestMirrorTellsCargoWhyAVersionIsMissing(t *testing.T) {
	w, _ := cargoWorld(t, "left = '1'")
	w.public.Crate(release{Name: "left"})
	w.host("cargo", "generate-lockfile").ok()
	w.pg("approve", "--yes").ok()
	w.public.Crate(release{Name: "left", Version: "1.1.0"})
	m := w.serveMirror()
	c := m.client("cargo", ".cargo/config.toml")
	c.cargoProject("left = '=1.1.0'", "")
	c.host("cargo", "fetch").fails().says("provgate-refused-left-1-1-0-it-is-not-approved-yet")
	c.cargoProject("left = '1'", "")
	c.host("cargo", "fetch").ok().says("left v1.0.0")
	c.host("sh", "-c", "cargo update left --precise 1.1.0 && cargo fetch").fails().says("provgate: refused left@1.1.0")
	m.stop().ok().prints(`"reason":"refused left@1.1.0`)
}

func TestMirrorPageInABrowser(t *testing.T) {
	w := newWorld(t)
	w.mirrorApproves(w.publish("left"), w.publish("right"))
	w.host("mkdir", w.root+"/queue").ok()
	waiting, err := queue.Open(w.root + "/queue")
	w.check(err)
	const hostile = `"><script>document.body.remove()</script><img src=x>`
	for purl, client := range map[string]string{"pkg:npm/zod@4.0.0": "", "pkg:npm/payroll@1.0.0": hostile, "pkg:npm/" + hostile + "\u202e": ""} {
		_, err := waiting.Ask(context.Background(), queue.Request{PURL: purl, Client: client, Asked: time.Now()})
		w.check(err)
	}
	m := w.serveMirror(append(w.mirrorTokens(), "--anonymous", "--queue", w.root+"/queue")...)
	browse := func(query string) result {
		page := w.chromium(strings.Replace(m.url, "127.0.0.1", "localhost", 1) + "/?q=" + url.QueryEscape(query))
		return result{w: w, args: []string{"", query}, stdout: page}.never("<script>document.body.remove()</script><img src=x></td>", `<img src="x">`, "\u202e")
	}
	browse("").prints("zod@4.0.0", "&lt;script&gt;", "left@1.0.0", "right@1.0.0", "shown to a token", `<form role="search">`).never("payroll")
	browse("RIGHT").prints("<details open", "right@1.0.0").never("left@1.0.0", "zod")
	browse(hostile).prints("&lt;script&gt;", "asked for").never("zod", "shown to a token")
	m.ask("/?q=payr").exits(200).never("payroll", "shown to a token")
	m.ask("/?q=payr", mirrorBearer).exits(200).prints("payroll@1.0.0", "asked for by &#34;&gt;&lt;script&gt;").never("<script")
}

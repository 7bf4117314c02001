//go:build linux

package e2e

import (
	"encoding/json"
	"net"
	"net/http"
	"strings"
	"testing"

	reg "github.com/provgate/provgate/internal/testregistry"
)

const verdaccioConfig = `storage: ./storage
auth: {htpasswd: {file: ./htpasswd}}
web: {enable: false}
packages:
  '**': {access: $authenticated, publish: $authenticated}
log: {type: stdout, level: error}
`

// verdaccio starts a real registry with no uplink, and returns its address and a user's token.
func (w *world) verdaccio() (address, token string) {
	tools := w.useNewerTools()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	w.check(err)
	address = "http://" + free.Addr().String()
	free.Close()
	w.write(w.root+"/verdaccio/config.yaml", verdaccioConfig)
	server := w.command(tools+"/verdaccio", "--config", w.root+"/verdaccio/config.yaml", "--listen", address)
	w.check(server.Start())
	w.Cleanup(func() { server.Process.Kill(); server.Wait() })
	w.eventually("verdaccio to add a user", func() bool {
		user := strings.NewReader(`{"name":"me","password":"hush-word"}`)
		request, _ := http.NewRequest(http.MethodPut, address+"/-/user/org.couchdb.user:me", user)
		request.Header.Set("Content-Type", "application/json")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		var reply struct{ Token string }
		w.check(json.NewDecoder(response.Body).Decode(&reply))
		token = reply.Token
		return true
	})
	return address, token
}

func TestVerdaccioWithALogin(t *testing.T) {
	w := newWorld(t)
	address, token := w.verdaccio()
	scope := "@acme:registry=" + address
	login := strings.TrimPrefix(address, "http:") + "/:_authToken=" + token
	w.npmrc(scope, login)
	w.write("../lib/package.json", reg.Encode(JSON{"name": "@acme/lib", "version": "1.0.0"}))
	w.write("../lib/index.js", "module.exports = 'from verdaccio'\n")
	w.write("package.json", reg.Encode(JSON{"name": "app", "dependencies": JSON{"@acme/lib": "1.0.0"}}))
	w.host("sh", "-ec", "cd ../lib; npm publish").ok()
	w.installNatively("npm")

	w.npmrc(scope)
	w.run("true").exits(125).says("denied access (401)", "hint: check the credentials for it in your own package manager configuration")

	w.npmrc(scope, login)
	w.run("true").refused("@acme/lib@1.0.0", "young:pkg:npm/")
	w.pg("allow", "young:pkg:npm/%40acme/lib@1.0.0").ok()
	w.sh(`node -p "require('@acme/lib')"; env; cat $npm_config_userconfig`).ok().prints("from verdaccio").never(token)
	w.neverAsked(w.public, "acme")
}

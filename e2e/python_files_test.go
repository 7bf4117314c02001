//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

func TestPythonRequirementReadsOnlyAGrantedVariable(t *testing.T) {
	w := pythonWorld(t)
	w.public.Wheel(release{Name: "aa"})
	w.env = append(w.env, "AA_VERSION=1.0.0")
	w.write("requirements.txt", "aa==${AA_VERSION}\n")
	w.natively(pipDownload)
	w.python("").exits(125).says("it uses ${AA_VERSION}, and a project cannot read your variables").never("1.0.0").followHint("to allow it")
	w.python("import aa; aa.main()").ok().prints("aa@1.0.0")
	w.public.Wheel(release{Name: "aa", Version: "2.0.0"})
	w.env = append(w.env, "AA_VERSION=2.0.0")
	w.python("import aa; aa.main()").ok().prints("aa@2.0.0")
	w.write("requirements.txt", "aa @ "+w.public.URL+"/${AA_VERSION}/aa-2.0.0-py3-none-any.whl\n")
	w.python("").exits(125).says("a project cannot read your variables")
}

func pipfileLock(sources []JSON, packages JSON) string {
	return reg.Encode(JSON{"_meta": JSON{"pipfile-spec": 6, "sources": sources}, "default": packages})
}

func TestPythonHashesOfOneReleaseCountOnce(t *testing.T) {
	w := pythonWorld(t)
	var hashes []string
	for _, tag := range []string{"py3-none-any", "py3-none-win32", "py3-none-win_amd64"} {
		hashes = append(hashes, "sha256:"+w.public.Wheel(release{Name: "aa", Tag: tag}).SHA256)
	}
	w.write("requirements.txt", "aa==1.0.0 --hash="+strings.Join(hashes, " --hash=")+"\n")
	w.natively(pipDownload)
	w.pg("run", "--", "true").refused("1 package to approve: 1 new")
	w.write("Pipfile.lock", pipfileLock(nil, JSON{"aa": JSON{"version": "==1.0.0", "hashes": hashes}}))
	w.pg("run", "--", "true").refused("1 package to approve: 1 new")
	w.pg("approve", "--yes").ok().says("1 package to approve", "(1 package)")
	w.pg("status").ok().prints("1 package")
}

func TestPythonGitRevisionIsPinnedAtApproval(t *testing.T) {
	t.Parallel()
	for _, revision := range []string{"v1.0", "short commit"} {
		t.Run(revision, func(t *testing.T) {
			w := pythonWorld(t)
			testenv.Need(t, "git")
			repository := w.root + "/served/built"
			w.write(repository+"/api.py", strings.Replace(backend, `"REACHED = %r" % reached`, `open("word.py").read()`, 1))
			w.write(repository+"/word.py", "print('first')\n")
			w.write(repository+"/PKG-INFO", "Metadata-Version: 2.1\nName: built\nVersion: 1.0.0\n")
			w.write(repository+"/pyproject.toml", "[build-system]\nrequires = ['builder']\nbuild-backend = 'api'\nbackend-path = ['.']\n")
			w.public.Wheel(release{Name: "builder"})
			commit := "cd " + repository + "; git init -q; git add .; git -c user.name=t -c user.email=t@git.test commit -qm one; git tag -f v1.0"
			w.natively(commit)
			if revision != "v1.0" {
				revision = w.host("git", "-C", repository, "rev-parse", "HEAD").ok().stdout[:8]
			}
			git, _ := exec.LookPath("git")
			server := httptest.NewServer(&cgi.Handler{Path: git, Args: []string{"-c", "safe.directory=*", "http-backend"},
				Env: []string{"GIT_PROJECT_ROOT=" + w.root + "/served", "GIT_HTTP_EXPORT_ALL=1"}})
			w.Cleanup(server.Close)
			w.write("requirements.txt", "built @ git+"+server.URL+"/built@"+revision+"\n")
			w.natively("uv pip install --target ../target -r requirements.txt")
			w.python("import built").ok().prints("first").says("is pinned to the files that " + revision + " has now")
			w.write(repository+"/word.py", "print('second')\n")
			w.natively(commit)
			if revision != "v1.0" {
				return
			}
			w.write("requirements.txt", w.read("requirements.txt")+"builder\n")
			w.python("import built").ok().prints("first").says("no version changes")
		})
	}
}

func TestUVGroupsChooseAmongReleases(t *testing.T) {
	t.Parallel()
	for name, project := range map[string]string{
		"groups that conflict": appProject + "[dependency-groups]\ndev = ['left', 'middle']\nold = ['left', 'right==1.0.0']\n" +
			"[tool.uv]\nconflicts = [[{group = 'dev'}, {group = 'old'}]]\n",
		"root that is no project": "[tool.uv.workspace]\nmembers = []\n[dependency-groups]\n" +
			`dev = ['left', "right==1.0.0; os_name == 'nt'", "right==2.0.0; os_name != 'nt'"]` + "\n",
	} {
		t.Run(name, func(t *testing.T) {
			w := pythonWorld(t)
			w.public.Wheel(release{Name: "left", Needs: []string{"right", "under"}})
			w.public.Wheel(release{Name: "middle", Needs: []string{"right>=2"}})
			w.public.Wheel(release{Name: "under"})
			w.public.Wheel(release{Name: "right"})
			w.public.Wheel(release{Name: "right", Version: "2.0.0", Needs: []string{"deep"}})
			w.public.Wheel(release{Name: "deep"})
			w.write("pyproject.toml", project)
			native := w.host("sh", "-ec", "UV_PROJECT_ENVIRONMENT=../native uv sync; uv pip freeze --python ../native").ok().prints("right==2.0.0")
			if inside := w.sh("uv pip freeze --exclude app").ok(); inside.stdout != native.stdout {
				inside.fail("uv installs:\n%s\nfrom:\n%s", native.stdout, w.read("uv.lock"))
			}
		})
	}
}

func TestPythonIndexesOnOneHostKeepTheirOwnLogins(t *testing.T) {
	w := pythonWorld(t)
	host := w.registry()
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		team := strings.Split(r.URL.Path, "/")[1]
		if r.Method == http.MethodHead { // as Azure Artifacts answers
			rw.WriteHeader(http.StatusMethodNotAllowed)
		} else if team == "integrity" {
			http.NotFound(rw, r)
		} else if !turnsAway(rw, r, team, indexPassword) {
			http.StripPrefix("/"+team, host).ServeHTTP(rw, r)
		}
	}))
	w.Cleanup(server.Close)
	var settings string
	for _, team := range []string{"red", "blue"} {
		host.Wheel(release{Name: team})
		index := server.URL + "/" + team + reg.Simple
		settings += fmt.Sprintf("[[index]]\nname = %q\nurl = %q\n", team, strings.Replace(index, "//", "//"+team+":"+indexPassword+"@", 1))
		w.pg("allow", "source:pypi:"+team+"="+index).ok()
	}
	w.write(w.home+"/.config/uv/uv.toml", settings)
	w.write("requirements.txt", "red==1.0.0\nblue==1.0.0\n")
	w.natively("uv pip install --target ../target -r requirements.txt")
	w.python("import red, blue").ok()
}

func TestUVExplicitIndexWithALoginInTheProject(t *testing.T) {
	w := pythonWorld(t)
	private, _ := w.indexWithLogin()
	w.public.Wheel(release{Name: "left"})
	index := strings.Replace(private.URL, "//", "//me:"+indexPassword+"@", 1) + reg.Simple
	w.write("pyproject.toml", strings.Replace(uvProjectAt("corp", index), "['acme-auth']", "['acme-auth', 'left']", 1))
	w.natively("uv lock")
	private.Requests()
	w.python("").refused("only the project declares it").never(indexPassword).followHint("to allow it")
	w.python("").exits(125).says("401").never(indexPassword)
	w.write(w.home+"/.netrc", "machine "+strings.TrimPrefix(private.URL, "http://")+" login me password "+indexPassword+"\n")
	w.python("import acme_auth, left").ok().never(indexPassword)
	w.neverAsked(private, "left")
	w.neverAsked(w.public, "acme")
}

func TestPipfileLockWithIndexesInVariables(t *testing.T) {
	w := pythonWorld(t)
	private := w.registry()
	private.Wheel(release{Name: "acme-auth"})
	w.public.Wheel(release{Name: "left"})
	w.write("Pipfile.lock", pipfileLock([]JSON{{"name": "usual", "url": "${PIP_INDEX_URL}"}, {"name": "corp", "url": "$CORP_URL"}},
		JSON{"left": JSON{"version": "==1.0.0", "index": "usual"}, "acme-auth": JSON{"version": "==1.0.0", "index": "corp"}}))
	w.python("").refused("source:pypi:acme-auth=URL")
	w.pg("allow", "source:pypi:acme-auth="+private.URL+reg.Simple).ok()
	w.python("import acme_auth, left").ok()
	w.neverAsked(w.public, "acme")
}

package imagefile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/problem"
)

type files map[string]string

// An example wants either the uses, as "FILE:LINE REFERENCE, ...", or a part of the error and its hints.
type example struct {
	name, content, want, fails string
	beside, env                files
}

func describe(uses []Use, err error) string {
	if err != nil {
		return fmt.Sprint("error: ", err, problem.Hints(err))
	}
	var lines []string
	for _, use := range uses {
		lines = append(lines, fmt.Sprintf("%s:%d %s", use.File, use.Line, use.Reference))
	}
	return strings.Join(lines, ", ")
}

// check reads each example as it is, and as other systems save it.
func check(t *testing.T, file string, examples []example) {
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			for _, name := range []string{"TAG", "BASE", "UNSET", "TARGETARCH", "COMPOSE_ENV_FILES", "COMPOSE_DISABLE_ENV_FILE"} {
				t.Setenv(name, "")
				os.Unsetenv(name)
			}
			for name, value := range e.env {
				t.Setenv(name, value)
			}
			for _, form := range []struct{ mark, end string }{{"", "\n"}, {"\ufeff", "\r\n"}, {"", "\r"}} {
				save := func(s string) []byte { return []byte(form.mark + strings.ReplaceAll(s, "\n", form.end)) }
				for name, content := range e.beside {
					os.MkdirAll(filepath.Dir(name), 0o755)
					os.WriteFile(name, save(content), 0o644)
				}
				uses, err := Read(file, save(e.content), 1024)
				if got := describe(uses, err); e.fails == "" && got != e.want || e.fails != "" && (err == nil || !strings.Contains(got, e.fails)) {
					t.Errorf("with %q:\n got %s\nwant %s", form, got, e.want+e.fails)
				}
			}
		})
	}
}

func TestDockerfile(t *testing.T) {
	check(t, "D", []example{
		{name: "stages", content: "from --platform=$BUILDPLATFORM r.test/a as Build\nFROM build\nCOPY --from=BUILD a b\nCOPY --from=0 a b\n", want: "D:1 r.test/a"},
		{name: "stage named as its image", content: "FROM a.test AS a.test\n", want: "D:1 a.test"},
		{name: "scratch", content: "FROM scratch\n"},
		{name: "sources", content: "FROM scratch\nCOPY --from=r.test/a a b\nRUN --mount=type=bind,From=\"r.test/b\" true\nONBUILD COPY --from=r.test/c a b\n", want: "D:2 r.test/a, D:3 r.test/b, D:4 r.test/c"},
		{name: "directives", content: "# syntax=r.test/s:1\n# escape=`\nFROM `\n# note\n r.test/a\n", want: "D:1 r.test/s:1, D:3 r.test/a"},
		{name: "heredoc", content: "FROM r.test/a\nRUN <<EOF\nFROM r.test/no\nEOF\nFROM r.test/b\n", want: "D:1 r.test/a, D:5 r.test/b"},
		{name: "arguments", content: "ARG R=r.test X=$UNSET\nARG BASE=\"$R/a\"\nARG TAG\nFROM ${BASE:-$UNSET}:${TAG:-1}\nARG R=no.test\nFROM $R/b\n", env: files{"BASE": "no"}, want: "D:4 r.test/a:1, D:6 r.test/b"},
		{name: "environment", content: "ARG TAG\nFROM r.test/a:$TAG\n", env: files{"TAG": "2"}, want: "D:2 r.test/a:2"},
		{name: "unset", content: "ARG UNSET\nARG B=r.test/a$UNSET\nFROM $B\n", fails: "D:3: D:2: the argument UNSET has no value"},
		{name: "platform", content: "FROM r.test/a:${TARGETARCH:-x}\n", fails: "D:1: TARGETARCH depends"},
		{name: "variable source", content: "FROM scratch\nCOPY --from=$A a b\n", fails: "D:2: from=$A has a variable"},
		{name: "later stage", content: "FROM scratch\nCOPY --from=b a b\nFROM scratch AS b\n", fails: "D:3: the stage b is used before"},
		{name: "open heredoc", content: "FROM scratch\nRUN <<EOF\nFROM r.test/a\n", fails: "D:2: unterminated heredoc"},
		{name: "typo", content: "FROM scratch\nFORM r.test/a\n", fails: `D:2: "FORM" is not`},
		{name: "doubling", content: "ARG A=a\n" + strings.Repeat("ARG A=$A$A\n", 64) + "FROM $A\n", fails: "expands to more"},
	})
}

func TestCompose(t *testing.T) {
	const service = "services:\n  a:\n    "
	check(t, "c", []example{
		{name: "variables", content: service + "image: ${R}/${UNSET:-${N}}:$TAG\n    command: ${UNSET:?}\n", env: files{"TAG": "2"},
			beside: files{".env": "# note\nexport H='r'\nR=\"$H.test\" # note\nKEY=\"a\nN=no\"\nN = a # note\nTAG=1\nX=$UNSET\n"}, want: "c:3 r.test/a:2"},
		{name: "merge keys", content: "x-a: &a\n  image: r.test/a\nservices:\n  a: *a\n  b:\n    <<: *a\n    image: r.test/b\n", want: "c:2 r.test/a, c:7 r.test/b"},
		{name: "build", content: service + "image: r.test/out\n    build:\n      context: app\n      dockerfile: D\n      args: [TAG, B=r.test/b, X=$UNSET]\n      additional_contexts: {tools: 'docker-image://r.test/t', src: ..}\n",
			beside: files{".env": "TAG=2\n", "app/D": "ARG B=no TAG=1 X\nFROM $B:$TAG\nCOPY --from=tools a b\nCOPY --from=src a b\n"}, want: "c:8 r.test/t, app/D:2 r.test/b:2"},
		{name: "inline", content: service + "build:\n      dockerfile_inline: |\n        ARG B=r.test/a\n        FROM $$B\n", want: "c:6 r.test/a"},
		{name: "pulled build", content: service + "image: r.test/a\n    build: .\n    pull_policy: always\n", beside: files{"Dockerfile": "FROM scratch\n"}, want: "c:3 r.test/a"},
		{name: "volume", content: service + "image: r.test/a\n    volumes: ['a:/a', {type: image, source: r.test/v}]\n", want: "c:3 r.test/a, c:4 r.test/v"},
		{name: "include", content: "include: [sub/c, {path: [sub/c, over], env_file: e}]\n",
			beside: files{"sub/c": service + "image: r.test/a:$TAG\n", "sub/.env": "TAG=1\n", "e": "TAG=2\n", "over": service + "image: r.test/b:$TAG\n"}, want: "sub/c:3 r.test/a:1, over:3 r.test/b:2"},
		{name: "included and overridden", content: "include: [sub/c]\n" + service + "build: {args: [TAG=2]}\n",
			beside: files{"sub/c": service + "build: {}\n", "sub/Dockerfile": "ARG TAG=1\nFROM r.test/a:$TAG\n"}, want: "sub/Dockerfile:2 r.test/a:1, sub/Dockerfile:2 r.test/a:2"},
		{name: "extends", content: service + "extends: {file: sub/c, service: a}\n    build: {args: {TAG: 1.10}}\n",
			beside: files{"sub/c": service + "build: .\n", "sub/Dockerfile": "ARG TAG\nFROM r.test/a:$TAG\n"}, want: "sub/Dockerfile:2 r.test/a:1.10"},
		{name: "unset", content: service + "image: r.test/a$UNSET\n", fails: "c:3: the variable UNSET has no value"},
		{name: "no image", content: service + "ports: []\n", fails: "neither an image nor a build"},
		{name: "remote context", content: service + "build: https://git.test/a.git\n", fails: "c:3: it names a remote"},
		{name: "missing Dockerfile", content: service + "build: .\n", fails: `c:3: reading "Dockerfile"`},
		{name: "large Dockerfile", content: service + "build: .\n", beside: files{"Dockerfile": strings.Repeat("#", 2000)}, fails: "larger than the limit"},
		{name: "include cycle", content: "include: [d]\n", beside: files{"d": "include: [c]\n"}, fails: `d:1: "c" includes itself`},
		{name: "extends cycle", content: service + "extends: b\n  b:\n    extends: a\n", fails: "extends itself"},
		{name: "two formats", content: service + "image: r.test/a\n---\nkind: Pod\n", fails: "c:5: the document is not part"},
	})
}

func TestKubernetes(t *testing.T) {
	bomb := "kind: Pod\na0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%d [*a%d, *a%d]\n", i+1, i+1, i, i)
	}
	check(t, "-", []example{
		{name: "documents", content: "---\n---\nkind: Pod\nmetadata: {labels: {image: no}}\nspec:\n  containers: [{image: r.test/a}]\n  volumes: [{image: {reference: r.test/v}}]\n---\nkind: ConfigMap\ndata: {image: '{{ no }}'}\n---\nkind: Search\nspec: {data: {image: r.test/d}}\n", want: "-:6 r.test/a, -:7 r.test/v, -:13 r.test/d"},
		{name: "JSON list", content: "{\n\t\"kind\": \"List\",\n\t\"items\": [{\"spec\": {\"image\": \"r.test/a\"}}]\n}\n", want: "-:3 r.test/a"},
		{name: "late merge", content: "kind: Pod\nmetadata: &m {image: r.test/a}\nspec: {image: r.test/b, <<: *m}\n", want: "-:2 r.test/a, -:3 r.test/b"},
		{name: "template", content: "kind: Pod\nimage: {{ .Values.image }}\n", fails: "standard input:2: it is a template"},
		{name: "quoted template", content: "kind: Pod\nimage: \"{{ .Values.image }}\"\n", fails: "helm template"},
		{name: "template block", content: "{{- if .Values.on }}\nkind: Pod\n{{- end }}\n", fails: "helm template"},
		{name: "kustomization", content: "resources: [a.yaml]\n", fails: "kubectl kustomize"},
		{name: "parts", content: "kind: App\nimage: {repository: r.test/a}\n", fails: "input:2: the image is given in parts"},
		{name: "empty image", content: "kind: Pod\nimage:\n", fails: "input:2: the image is empty"},
		{name: "twice", content: "kind: Pod\nimage: a\nimage: b\n", fails: "input:3: the key \"image\" appears twice"},
		{name: "no image", content: "kind: Service\n", fails: "names no image"},
		{name: "no kind", content: "spec: {image: r.test/a}\n", fails: "input:1: the Kubernetes object has no kind"},
		{name: "other text", content: "hello\n", fails: "not a Dockerfile"},
		{name: "alias bomb", content: bomb, fails: "aliases stand for more than"},
		{name: "alias cycle", content: "kind: Pod\na: &a [*a]\n", fails: "aliases stand for more than"},
	})
}

func TestUnreadableText(t *testing.T) {
	for content, want := range map[string]string{
		"\xff\xfeF\x00":                      "UTF-16",
		" \n":                                "empty",
		"FROM scratch\n# a\rFROM r.test/a\n": "Dockerfile:2: a carriage return",
	} {
		if got := describe(Read("Dockerfile", []byte(content), 0)); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", content, got, want)
		}
	}
}

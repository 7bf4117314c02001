package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/problem"
)

// A bareGit is the user's git, at work in a throwaway repository.
type bareGit struct {
	dir, protocols string
	// gitDir is set where dir is a checkout.
	gitDir string
	// impersonal leaves out the user's settings, and hearsay only their logins and private networks.
	impersonal, hearsay bool
	// searched marks that of a Clone, whose whole history may be a stranger's work.
	searched bool
	// complaint is the end of what the last command wrote to standard error.
	complaint ending
}

// traceFile has the headers of git's requests, which is the only place where it tells of a redirect that it did not follow.
func (g *bareGit) traceFile() string { return filepath.Join(g.dir, "headers") }

func (g *bareGit) command(ctx context.Context, args ...string) *exec.Cmd {
	g.complaint = nil
	settings := []string{
		"--git-dir", cmp.Or(g.gitDir, g.dir), "-c", "tar.umask=022", "-c", "core.autocrlf=false", "-c", "http.followRedirects=false",
	}
	env := os.Environ()
	if g.hearsay {
		settings = append(settings, withoutLogins...)
		env = append(env, "GIT_ASKPASS=", "SSH_ASKPASS=")
	}
	if g.impersonal {
		env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull}
	}
	cmd := g.process(ctx, append(settings, args...))
	cmd.WaitDelay = time.Second // its helpers may outlast it
	cmd.Env = append(env,
		"GIT_ALLOW_PROTOCOL="+g.protocols, "GIT_TERMINAL_PROMPT=0", "GIT_TRACE_CURL="+g.traceFile(), "GIT_TRACE_CURL_NO_DATA=1")
	cmd.Dir = g.dir
	cmd.Stderr = &g.complaint
	return cmd
}

// lines returns what a command prints.
func (g *bareGit) lines(ctx context.Context, args ...string) ([]string, error) {
	printed, err := g.command(ctx, args...).Output()
	return strings.FieldsFunc(string(printed), func(r rune) bool { return r == '\n' }), err
}

// stream passes what a command prints to consume, and ends it if that fails.
func (g *bareGit) stream(ctx context.Context, consume func(io.Reader) error, args ...string) error {
	cmd := g.command(ctx, args...)
	printed, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	err = consume(printed)
	_ = printed.Close()
	return cmp.Or(err, cmd.Wait())
}

func (g *bareGit) create(ctx context.Context) error {
	if err := g.command(ctx, "init", "--bare", "--quiet", "--template=").Run(); err != nil {
		return err
	}
	// Attributes in the repository could otherwise drop or rewrite files in the archive, or name a filter.
	const attributes = "* -export-subst -export-ignore -filter -text -ident -working-tree-encoding\n"
	return errors.Join(os.MkdirAll(g.dir+"/info", 0o700), os.WriteFile(g.dir+"/info/attributes", []byte(attributes), 0o600))
}

// recreate keeps the folder itself, on which its owner may hold a lock.
func (g *bareGit) recreate(ctx context.Context) error {
	entries, err := os.ReadDir(g.dir)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(g.dir, entry.Name())))
	}
	return errors.Join(err, g.create(ctx))
}

// explain words a failure to fetch something. A refusal passes through.
func (g *bareGit) explain(err error, format string, args ...any) error {
	if problem.Refused(err) {
		return err
	}
	return problem.Fail("git could not fetch %s (%w): %s", fmt.Sprintf(format, args...), err, strings.TrimSpace(string(g.complaint)))
}

// contact makes the throwaway repository, and calls fetch with each address of the other one until that succeeds.
func (g *bareGit) contact(ctx context.Context, repository Repository, fetch func(remote string) error) (err error) {
	if err := g.create(ctx); err != nil {
		return err
	}
	isUsed := false
	// Branches that one address has left behind would pass for those of the next, to which any server can redirect.
	afresh := func(remote string) error {
		if isUsed {
			if err := g.recreate(ctx); err != nil {
				return err
			}
		}
		isUsed = true
		return fetch(remote)
	}
	for _, remote := range remotes(string(repository)) {
		if err = g.following(ctx, remote, afresh); err == nil || problem.Refused(err) {
			break
		}
	}
	return err
}

// following follows redirects in git's place, so that each address is checked first.
func (g *bareGit) following(ctx context.Context, remote string, fetch func(remote string) error) error {
	for range maxRedirects {
		// The user's settings may put another address in its place.
		contacted, err := g.command(ctx, "ls-remote", "--get-url", "--", remote).Output()
		if err != nil {
			return err
		}
		if err := checkRemote(ctx, strings.TrimSuffix(string(contacted), "\n")); err != nil {
			return err
		}
		// Where the user's own settings lead is no hearsay.
		if g.hearsay && string(contacted) == remote+"\n" {
			if err := checkPublic(ctx, remote); err != nil {
				return err
			}
		}
		_ = os.Remove(g.traceFile()) // git appends to it
		if err = fetch(remote); err == nil {
			return nil
		}
		if remote = g.redirectFrom(remote); remote == "" {
			return err
		}
	}
	return errors.New("it redirects in a loop")
}

// mostCommitBytes bounds a commit's own text, which a manifest keeps.
const mostCommitBytes = 1 << 20

func (g *bareGit) fetchCommit(ctx context.Context, repository Repository, revision string) (commit CheckedOut, err error) {
	name := revision
	err = g.contact(ctx, repository, func(remote string) error {
		if g.command(ctx, "fetch", "--quiet", "--depth=1", "--", remote, revision).Run() != nil {
			return g.fetchAll(ctx, remote) // not every server hands out a single commit, and none the start of one
		}
		if len(revision) < 40 || strings.Trim(revision, "0123456789abcdef") != "" {
			name = "FETCH_HEAD" // only a name is the server's to resolve
		}
		return nil
	})
	if err != nil {
		return commit, err
	}
	id, err := g.command(ctx, "rev-parse", "--verify", name+"^{commit}").Output()
	if err != nil {
		return commit, err
	}
	commit = CheckedOut{ID: strings.TrimSpace(string(id)), Repository: repository}
	if name == revision && len(revision) == len(commit.ID) && revision != commit.ID {
		if commit.Tag, err = g.read(ctx, "tag", revision); err != nil {
			return commit, err
		}
	}
	commit.Object, err = g.read(ctx, "commit", commit.ID)
	return commit, err
}

func (g *bareGit) read(ctx context.Context, kind, id string) ([]byte, error) {
	size, err := g.command(ctx, "cat-file", "-s", id).Output()
	if n, _ := strconv.Atoi(strings.TrimSpace(string(size))); err != nil || n > mostCommitBytes {
		return nil, cmp.Or[error](err, overLimit("the message of "+id, mostCommitBytes))
	}
	return g.command(ctx, "cat-file", kind, id).Output()
}

func (g *bareGit) fetchAll(ctx context.Context, remote string) error {
	args := []string{"fetch", "--quiet"}
	if g.hearsay {
		// git takes a folder of plain files for a repository, and a forge serves a fork's files below its parent's address.
		// Only a real git server can honour a depth. This one stands for the whole history.
		args = append(args, "--depth=2147483647")
	}
	return g.command(ctx, append(args, "--", remote, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")...).Run()
}

// mirror is fetchAll, and also takes the other repository's default branch.
func (g *bareGit) mirror(ctx context.Context, remote string) error {
	if err := g.fetchAll(ctx, remote); err != nil {
		return err
	}
	listed, err := g.command(ctx, "ls-remote", "--symref", "--", remote, "HEAD").Output()
	head := regexp.MustCompile(`(?m)^(ref: refs/heads/\S+|[0-9a-f]{40})\tHEAD$`).FindSubmatch(listed)
	if err != nil || head == nil {
		return err
	}
	return os.WriteFile(g.dir+"/HEAD", append(head[1], '\n'), 0o600)
}

// redirectFrom returns the repository that the last fetch was sent on to, or "". None leads from https to anything else.
func (g *bareGit) redirectFrom(remote string) string {
	trace, _ := os.ReadFile(g.traceFile()) // there is none for ssh
	location := regexp.MustCompile(`(?im)<= Recv header: location: (\S+)/info/refs\?service=git-upload-pack\s*$`).FindSubmatch(trace)
	from, err := url.Parse(remote)
	if location == nil || err != nil {
		return ""
	}
	to, err := from.Parse(string(location[1]))
	if err != nil || (to.Scheme != "https" && to.Scheme != from.Scheme) {
		return ""
	}
	return to.String()
}

// checkRemote judges the host of a URL or of USER@HOST:PATH. It refuses what git, curl and ssh might each read in their own way.
func checkRemote(ctx context.Context, remote string) error {
	scheme, rest, isURL := strings.Cut(remote, "://")
	if !isURL {
		rest = remote
	}
	authority, _, _ := strings.Cut(rest, "/")
	if scheme == "file" || (!isURL && !strings.Contains(authority, ":")) {
		return nil
	}
	host := authority[strings.LastIndex(authority, "@")+1:]
	if bracketed, isIPv6 := strings.CutPrefix(host, "["); isIPv6 {
		host, _, _ = strings.Cut(bracketed, "]")
	} else {
		host, _, _ = strings.Cut(host, ":")
	}
	ambiguous := `?#\`
	if !strings.HasPrefix(scheme, "http") {
		ambiguous += "%[" // git decodes the whole address, and then looks for brackets anywhere in it
	}
	login := strings.TrimSuffix(authority[:strings.LastIndex(authority, "@")+1], "@")
	if strings.ContainsAny(login, ambiguous) || (!isURL && strings.Contains(login, ":")) ||
		!regexp.MustCompile(`^[\w.:-]+$`).MatchString(host) {
		return problem.Refuse("the repository %s: its host is not written in the usual form", shown(remote))
	}
	return checkResolved(ctx, host)
}

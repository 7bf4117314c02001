package view

import (
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/text"
)

// bundleVariables each name all the CAs that some client trusts. nodeVariable names those that Node trusts beside its own.
var bundleVariables = []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE"}

const nodeVariable = "NODE_EXTRA_CA_CERTS"

var systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"}

// bundleFolders are those of a sandbox in which systems keep the file that these lead to.
var bundleFolders = []string{"/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust", "/etc/ca-certificates"}

// The roots are the certificates that a sandbox trusts.
type roots struct{ *planner }

// bundle returns the content of CABundle.
func (p roots) bundle() []byte {
	if !carriesRawTCP(p.Profile) {
		return p.CA
	}
	return slices.Concat(hostRoots(), p.CA)
}

// addRoots has TLS clients trust the gate and, where TLS can run from end to end, what each of them trusts on the host.
func (p roots) addRoots(bundle []byte) {
	p.table.addFile(ecosystem.CABundle, bundle)
	p.table.addFile(ecosystem.CAFile, p.CA)
	for _, name := range bundleVariables {
		p.variables[name] = ecosystem.CABundle
	}
	p.coverSystemBundle()
	if !carriesRawTCP(p.Profile) {
		return
	}
	for _, name := range append(slices.Clone(bundleVariables[1:]), nodeVariable) { // the first is in the bundle
		if roots := certificatesIn(os.Getenv(name)); roots != nil {
			p.variables[name] = ecosystem.FilesDir + "/" + name + ".pem"
			p.table.addFile(p.variables[name], slices.Concat(roots, p.CA))
		}
	}
}

// coverSystemBundle is for the clients that read no variable, such as those built on GnuTLS. An image keeps its own files.
func (p roots) coverSystemBundle() {
	if p.Image != nil {
		return
	}
	for _, file := range systemBundles {
		real, err := filepath.EvalSymlinks(file)
		if err != nil || !slices.ContainsFunc(bundleFolders, func(dir string) bool { return sandbox.Within(real, dir) }) {
			continue
		}
		content := p.CA
		if carriesRawTCP(p.Profile) {
			own, _ := os.ReadFile(real) // clients could not read it either
			content = slices.Concat(own, []byte("\n"), p.CA)
		}
		p.table.add(sandbox.Mount{Kind: sandbox.Cover, Target: real, Source: string(content)})
		return
	}
}

func carriesRawTCP(profile policy.Profile) bool {
	isRaw := func(e policy.Endpoint) bool { return e.Scheme == "tcp" }
	return len(profile.Values(policy.HostPort)) > 0 || slices.ContainsFunc(profile.Endpoints(), isRaw)
}

func hostRoots() []byte {
	for _, file := range append([]string{os.Getenv("SSL_CERT_FILE")}, systemBundles...) {
		if roots := certificatesIn(file); roots != nil {
			return roots
		}
	}
	return nil
}

// certificatesIn returns nothing else of a PEM file: a development CA's key often lies beside its certificate.
func certificatesIn(file string) (certificates []byte) {
	data, _ := os.ReadFile(file) // clients pass over a missing one too
	for block, rest := pem.Decode(text.TrimBOM(data)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" || block.Type == "TRUSTED CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes})...)
		}
	}
	return certificates
}

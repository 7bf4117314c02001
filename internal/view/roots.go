package view

import (
	"encoding/pem"
	"os"
	"slices"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/text"
)

// bundleVariables each name all the CAs that some client trusts. nodeVariable names those that Node trusts beside its own.
var bundleVariables = []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE"}

const nodeVariable = "NODE_EXTRA_CA_CERTS"

var systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"}

// addRoots has TLS clients trust the gate and, where TLS can run from end to end, what each of them trusts on the host.
func (p *planner) addRoots() {
	p.table.addFile(ecosystem.CAFile, p.CA)
	for _, name := range bundleVariables {
		p.variables[name] = ecosystem.CABundle
	}
	if !carriesRawTCP(p.Profile) {
		p.table.addFile(ecosystem.CABundle, p.CA)
		return
	}
	p.table.addFile(ecosystem.CABundle, slices.Concat(hostRoots(), p.CA))
	for _, name := range append(slices.Clone(bundleVariables[1:]), nodeVariable) { // the first is in the bundle
		if roots := certificatesIn(os.Getenv(name)); roots != nil {
			p.variables[name] = ecosystem.FilesDir + "/" + name + ".pem"
			p.table.addFile(p.variables[name], slices.Concat(roots, p.CA))
		}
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

package gate

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// An Authority is one run's CA. Its key exists only in provgate's memory.
type Authority struct {
	key  *ecdsa.PrivateKey
	root []byte
}

// NewAuthority makes a CA.
func NewAuthority() (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := validForRun(&x509.Certificate{
		Subject: pkix.Name{CommonName: "provgate gate for one run"},
		IsCA:    true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	})
	root, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return &Authority{key, root}, err
}

func validForRun(c *x509.Certificate) *x509.Certificate {
	c.NotBefore = time.Now().Add(-time.Hour)
	c.NotAfter = time.Now().AddDate(1, 0, 0)
	return c
}

// PEM returns the CA's certificate.
func (a *Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.root})
}

// certificate is made anew for each connection: it costs less than the handshake, and a cache could be flooded.
func (a *Authority) certificate(host string) (*tls.Certificate, error) {
	// The parsed root has the key ID that strict clients, such as Python's, want to see in the leaf.
	root, err := x509.ParseCertificate(a.root)
	if err != nil {
		return nil, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := validForRun(&x509.Certificate{
		Subject:  pkix.Name{Organization: []string{"provgate"}},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	leaf, err := x509.CreateCertificate(rand.Reader, template, root, key.Public(), a.key)
	return &tls.Certificate{Certificate: [][]byte{leaf}, PrivateKey: key}, err
}

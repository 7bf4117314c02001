package maven

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/base64"
	"regexp"
	"unicode/utf8"

	"github.com/provgate/provgate/internal/ecosystem"
)

// encrypted matches what mvn --encrypt-password prints, which may have a remark around it. Maven 4 starts with attributes in brackets.
var encrypted = regexp.MustCompile(`(?:^|[^\\$])\{((?:\[.*\])?[A-Za-z0-9+/=]{24,})\}`)

// readMaster returns the master password, which is itself encrypted with a phrase that everybody knows.
func readMaster(config *ecosystem.Config) string {
	config.ReadSecret(ecosystem.InHome(".m2/settings-security4.xml"))
	var security struct {
		Master string `xml:"master"`
	}
	data := config.ReadSecret(ecosystem.InHome(".m2/settings-security.xml"))
	if len(data) == 0 || decodeXML(data, &security) != nil {
		return "" // each password that needs it gets a note
	}
	sealed := encrypted.FindStringSubmatch(security.Master)
	if sealed == nil {
		return ""
	}
	return decrypt(sealed[1], "settings.security")
}

// decrypt opens Maven 3's format, or returns "". That is a salt, the length of a filler, the text in AES-CBC, and the filler.
func decrypt(encoded, phrase string) string {
	const saltSize = 8
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(data) <= saltSize {
		return ""
	}
	text := data[saltSize+1:]
	size := len(text) - int(data[saltSize])
	if size <= 0 || size%aes.BlockSize != 0 {
		return ""
	}
	text = text[:size]
	keyAndVector := sha256.Sum256(append([]byte(phrase), data[:saltSize]...))
	block, _ := aes.NewCipher(keyAndVector[:aes.BlockSize]) // that is a size of key
	cipher.NewCBCDecrypter(block, keyAndVector[aes.BlockSize:]).CryptBlocks(text, text)
	padding := text[size-1]
	text, padded := bytes.CutSuffix(text, bytes.Repeat([]byte{padding}, int(padding)))
	if !padded || padding == 0 || !utf8.Valid(text) {
		return ""
	}
	return string(text)
}

//go:build !cgo

package testuser

const withCgo = false

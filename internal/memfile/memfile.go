// Package memfile makes files that lie in memory and are sealed. They have no path, and nobody can change them,
// so what is sent or started from one is what was checked. Only Linux has them.
package memfile

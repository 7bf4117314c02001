// Package structure has only tests. They hold the source to the floors of docs/architecture.md, and to the
// rules of style that no linter has.
package structure

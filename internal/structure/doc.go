// Package structure has only tests. They hold the source to the floors of docs/architecture.md and to the
// rules of style that no linter has, and keep slow libraries out of provgate's start.
package structure

// Package verify checks a file or an image against the signatures that the policy asks for.
//
// It only gives a verdict, which provgate verify and provgate image verify print. Package admit asks for the same
// verdict before it signs an image or a plugin, so that an approval is never weaker than a check.
package verify

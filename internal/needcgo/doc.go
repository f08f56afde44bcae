// Package needcgo fails to compile without cgo, with a message that says what to do.
// A package that holds C imports it, so that the build stops here and not at a list of undefined names.
package needcgo

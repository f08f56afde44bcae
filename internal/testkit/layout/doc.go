// Package layout holds the tests that keep this module's imports pointing one way, and its manual's links whole.
package layout

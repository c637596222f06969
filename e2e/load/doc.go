// Package load measures one relay under a fleet of runners and many live
// sessions. make load runs it at full size; make test runs a small form, which
// checks only that it works.
package load

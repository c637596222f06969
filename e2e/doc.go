// Package e2e tests the built programs over a relay on loopback.
package e2e

//go:build !linux

package timeslice

func shorten() {}

//go:build !linux

package timeslice

import "time"

func set(time.Duration) {}

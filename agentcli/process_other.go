//go:build !linux

package agentcli

// Other systems have no /proc/PID/fd to hide, and no way to adopt orphans.

func guardProcess(bool, bool) error { return nil }

func reapOrphans(int, <-chan struct{}) {}

func killOrphans() {}

package client

import (
	"net/url"
)

func machinePath(name string) string { return "/v1/machines/" + segment(name) }

func sessionPath(ref string) string { return "/v1/sessions/" + segment(ref) }

// segment makes what a user typed one part of a path. A server would clean
// away one that is empty or only dots, and so answer another route.
func segment(typed string) string {
	if typed == "" || typed == "." || typed == ".." {
		typed = "'" + typed + "'"
	}
	return url.PathEscape(typed)
}

func proposalPath(ref string) string { return "/v1/proposals/" + segment(ref) }

// listPath asks, with all, also for what has ended or is settled.
func listPath(path string, all bool) string {
	if all {
		return path + "?all=1"
	}
	return path
}

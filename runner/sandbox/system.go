package sandbox

import "path/filepath"

// cacheFolder is where, under its home, a box finds its lasting cache.
const cacheFolder = ".cache"

// systemPaths lists what every box may read. /etc is named piece by piece: under
// a root runner the whole of it would include shadow and the host's keys.
func systemPaths(s Spec) []string {
	if s.Backend == Seatbelt {
		return []string{
			"/usr", "/bin", "/sbin", "/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes",
			"/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Applications/Xcode.app",
			"/opt/homebrew", "/opt/local", "/nix/store", "/var/db/timezone", "/var/db/dyld", "/var/db/xcode_select_link", "/var/select",
			"/etc/passwd", "/etc/group", "/etc/hosts", "/etc/resolv.conf", "/etc/services", "/etc/protocols", "/etc/localtime",
			"/etc/ssl", "/etc/profile", "/etc/bashrc", "/etc/zshrc", "/etc/zprofile", "/etc/paths", "/etc/paths.d",
		}
	}
	paths := []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/run/current-system/sw",
		"/etc/alternatives", "/etc/passwd", "/etc/group", "/etc/hosts", "/etc/nsswitch.conf", "/etc/ld.so.cache",
		"/etc/localtime", "/etc/os-release", "/etc/gitconfig", "/etc/ssl/certs", "/etc/ssl/cert.pem",
		"/etc/pki/tls/certs", "/etc/pki/ca-trust", "/etc/ca-certificates/extracted", "/etc/crypto-policies",
	}
	java, _ := filepath.Glob("/etc/java*") // a distribution's JDK links to its settings there
	paths = append(append(paths, java...), "/etc/maven")
	if s.Network {
		paths = append(paths, "/etc/resolv.conf", "/etc/services", "/etc/ssh/ssh_known_hosts")
	}
	if s.Backend == Landlock {
		paths = append(paths, "/proc", "/sys/devices/system/cpu", "/etc/ssl/openssl.cnf", "/etc/profile", "/etc/bash.bashrc", "/etc/inputrc", "/etc/ssh/ssh_config", "/etc/ssh/ssh_config.d")
	}
	return paths
}

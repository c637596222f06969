#!/usr/bin/env bash
# Builds the release files: an archive for each target, a .deb and an .rpm for
# each Linux target, and their checksums. Run it as: make dist
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")/../.."

read -ra targets <<<"${TARGETS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}"
read -ra formats <<<"${FORMATS:-tar.gz deb rpm}"
programs=(farhand farhand-agent farhand-relay farhand-runner)

# Package managers need a version that starts with a digit and sorts.
version=${VERSION:-$(git describe --tags --match 'v[0-9]*' 2>/dev/null || echo "0.0.0-dev.$(date -u +%Y%m%d)")}
version=${version#v}
if [[ ! $version =~ ^[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]+)?$ ]]; then
	echo "dist: VERSION is \"$version\"; write it like 1.2.3 or 1.2.3-rc.1" >&2
	exit 2
fi

mkdir -p "${DIST:=dist}"
out=$(cd "$DIST" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022
export CGO_ENABLED=0 PATH=$PWD/.tools/bin:$PATH
config=$PWD/cmd/packaging/nfpm.yaml
built=()

# build OS ARCH FOLDER
build() {
	GOOS=$1 GOARCH=$2 go build -trimpath -o "$3/bin/" \
		-ldflags "-s -w -X $(go list -m)/protocol.version=v$version" "${programs[@]/#/./cmd/}"
}

# The programs print their own manual pages and completions, so this machine's come first.
host_os=$(go env GOHOSTOS) host_arch=$(go env GOHOSTARCH)
build "$host_os" "$host_arch" "$work/host"
share=$work/share
mkdir -p "$share"/{man/man1,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d,doc/farhand}
for program in "${programs[@]}"; do
	"$work/host/bin/$program" man | gzip -9n >"$share/man/man1/$program.1.gz"
	"$work/host/bin/$program" completion bash >"$share/bash-completion/completions/$program"
	"$work/host/bin/$program" completion zsh >"$share/zsh/site-functions/_$program"
	"$work/host/bin/$program" completion fish >"$share/fish/vendor_completions.d/$program.fish"
done
cp -R LICENSE ./*.md docs "$share/doc/farhand/"

# The libraries' licences ask that their notices travel with the programs.
# The console serves those of its own, as licenses.txt.
for target in "${targets[@]}"; do
	GOOS=${target%/*} GOARCH=${target#*/} go list -deps \
		-f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' "${programs[@]/#/./cmd/}"
done | cat - <(echo "go $(go env GOROOT)") | sort -u | while read -r module folder; do
	for notice in "$folder"/{LICEN[CS]E,License,COPYING,NOTICE}*; do
		[[ ! -f $notice ]] || printf '==== %s: %s\n\n%s\n\n' "$module" "${notice##*/}" "$(cat "$notice")"
	done
done >"$share/doc/farhand/THIRD-PARTY-NOTICES"

# pack FORMAT: makes $out/$name.FORMAT of the folder $work/$name.
pack() {
	if [[ $1 == tar.gz ]]; then
		local owner=(--uid 0 --gid 0)
		[[ $(tar --version) != *GNU* ]] || owner=(--owner 0 --group 0)
		COPYFILE_DISABLE=1 tar -C "$work" "${owner[@]}" --numeric-owner -czf "$out/$name.$1" "$name"
	elif [[ $os == linux ]]; then
		(cd "$work/$name" && VERSION=$version ARCH=$arch nfpm package --config "$config" --packager "$1" --target "$out/$name.$1" >/dev/null)
	else
		return 0
	fi
	built+=("$name.$1")
}

for target in "${targets[@]}"; do
	os=${target%/*} arch=${target#*/}
	name=farhand_${version}_${os}_$arch
	mkdir "$work/$name"
	if [[ $target == "$host_os/$host_arch" ]]; then
		mv "$work/host/bin" "$work/$name/"
	else
		build "$os" "$arch" "$work/$name"
	fi
	cp -R "$share" "$work/$name/"
	for format in "${formats[@]}"; do
		pack "$format"
	done
	rm -r "${work:?}/$name"
done

checksum=(shasum -a 256)
! command -v sha256sum >/dev/null || checksum=(sha256sum)
(cd "$out" && "${checksum[@]}" "${built[@]}" | tee SHA256SUMS)

# The .deb and .rpm. dist.sh runs nfpm in a folder that holds bin and share.
name: farhand
version: ${VERSION}
arch: ${ARCH}
platform: linux
section: devel
maintainer: The Farhand project
license: MIT
homepage: https://github.com/farhand/farhand
description: |-
  Run commands and coding agents on your own machines from anywhere
  A runner on each machine dials out to a relay that you host, and a local
  policy confines what may run.
recommends:
  - bubblewrap
  - ca-certificates
contents:
  - { src: bin/*, dst: /usr/bin/ }
  - { src: share/man/man1/*, dst: /usr/share/man/man1/ }
  - { src: share/bash-completion/completions/*, dst: /usr/share/bash-completion/completions/ }
  - { src: share/fish/vendor_completions.d/*, dst: /usr/share/fish/vendor_completions.d/ }
  - { src: share/zsh/site-functions/*, dst: /usr/share/zsh/vendor-completions/, packager: deb }
  - { src: share/zsh/site-functions/*, dst: /usr/share/zsh/site-functions/, packager: rpm }
  - { src: share/doc/farhand, dst: /usr/share/doc/farhand, type: tree }

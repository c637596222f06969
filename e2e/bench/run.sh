#!/usr/bin/env bash
# Measures the programs in bin/ beside an ssh -R gateway, with everything on:
# TLS on both legs, the sandbox, the holder, its log and its emulator.
# Arguments go to termbench.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
[[ -n ${SSH_PEER_CONFIG:-} ]] || exec "$here/ssh-peer.sh" "$0" "$@"

bin=${FARHAND_BIN:-$here/../../bin}
dir=$(mktemp -d)
pids=()
export FARHAND_HOME=$dir/home
unset FARHAND_TOKEN

stop() {
	"$bin/farhand-runner" stop --all >/dev/null 2>&1 || true
	kill "${pids[@]}" 2>/dev/null || true
	wait
	rm -rf "$dir"
}
trap stop EXIT

# start NAME COMMAND...: run COMMAND in the background, with its output in NAME.
# It gets a session of its own, as a service does: Linux shares the processors by session.
start() {
	$(command -v setsid) "${@:2}" >"$dir/$1" 2>&1 </dev/null &
	pids+=($!)
}

# await CHECK...: wait until CHECK passes.
await() {
	for _ in $(seq 600); do
		"$@" >/dev/null 2>&1 </dev/null && return
		sleep 0.05
	done
	echo "bench: gave up on: $*" >&2
	cat "$dir"/*.log >&2
	exit 1
}

mkdir "$dir/project"
termbench=$dir/project/termbench
go build -C "$here" -trimpath -o "$termbench" ./termbench

address=127.0.0.1:${FARHAND_BENCH_PORT:-22230}
start relay.log "$bin/farhand-relay" serve --listen "$address" --url "https://$address" --admin bench
await grep listening "$dir/relay.log"
token=$("$bin/farhand-relay" token --user bench --role admin)
"$bin/farhand" login <<<"$token" 2>/dev/null
"$bin/farhand" token create --machine m 2>/dev/null |
	"$bin/farhand-runner" enroll --no-agents --root "$dir/project" --allow true --allow "$termbench" 2>"$dir/enroll.log"
start runner.log "$bin/farhand-runner" start
await "$bin/farhand" run m true
"$bin/farhand" machines >&2

# A round trip of 50 ms between each client and its relay.
ssh="ssh -F $SSH_PEER_CONFIG"
start far-relay "$termbench" delay "$address" 25ms
start far-ssh "$termbench" delay "127.0.0.1:$($ssh -G gateway 2>/dev/null | sed -n 's/^port //p')" 25ms
await test -s "$dir/far-relay" -a -s "$dir/far-ssh"
FARHAND_HOME=$dir/far "$bin/farhand" login --relay "https://127.0.0.1:$(<"$dir/far-relay")" <<<"$token" 2>/dev/null

# Like ssh, leave nothing running behind a client that the benchmark kills.
run="$bin/farhand run m --kill-on-disconnect"
"$termbench" "$@" \
	-target "ssh gateway|$ssh -tt gateway|$ssh -T gateway|$ssh -T -p $(<"$dir/far-ssh") gateway" \
	-target "farhand|$run -t|$run -T|env FARHAND_HOME=$dir/far $run -T" \
	-target "ssh ControlMaster|-|$ssh -T gateway-mux"

#!/usr/bin/env bash
# Sends the committed code to each machine, tests it there, and collects the
# results in results/MACHINE. Fails if any machine does.
#
#   FARHAND_TOKEN=... ci.sh linux-box mac-mini pi
set -uo pipefail

test_on() {
	local machine=$1 results=results/$1 status
	local dir=ci-$$-$RANDOM run=(farhand run "$machine")
	mkdir -p "$results"

	"${run[@]}" -n mkdir "$dir" || return
	git archive HEAD | "${run[@]}" --cwd "$dir" tar -xf - &&
		"${run[@]}" -n --cwd "$dir" --timeout 30m --kill-on-disconnect make test >"$results/log" 2>&1
	status=$?
	"${run[@]}" -n --cwd "$dir" tar -cf - reports | tar -xf - -C "$results"
	"${run[@]}" -n rm -rf "$dir"
	return "$status"
}

jobs=()
for machine; do
	test_on "$machine" &
	jobs+=($!)
done

failed=0
for job in "${jobs[@]}"; do
	wait "$job"
	case $? in
	0) verdict=passed ;;
	124) verdict="timed out" ;;
	125 | 126 | 127) verdict="could not run" ;;
	*) verdict=failed ;;
	esac
	echo "$1: $verdict"
	[[ $verdict == passed ]] || failed=1
	shift
done
exit "$failed"

// Termbench measures any remote-exec client as a black box.
//
// A target is a name and two command prefixes, one that runs a command in a
// pty and one that runs it on pipes:
//
//	termbench -target 'local||' \
//	          -target 'ssh|ssh -tt -F cfg host|ssh -T -F cfg host'
//
// Termbench appends its own absolute path and a subcommand to the prefix, so
// the far end must see this binary at the same path (or at -remote). Those
// words hold no shell metacharacters, so they mean the same to a client that
// passes argv through and to one that joins it into a shell line.
//
// An empty prefix runs the command directly: the floor. A prefix of "-" says
// that the target lacks that mode. Prefixes are split on white space; use a
// wrapper script if one needs quoting. A third prefix, if given, runs on pipes
// through "termbench delay", for the measurements of a far link.
//
// Every round takes each measurement on all targets back to back, so that
// background load falls on them alike. The report gives the median over the
// rounds and its ratio to the first target's.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A target is one client under test.
type target struct {
	name           string
	pty, pipe, far prefix
}

// A prefix is the command line that precedes the remote command.
type prefix []string

func (p prefix) unsupported() bool { return len(p) == 1 && p[0] == "-" }

func parseTarget(s string) (target, error) {
	f := strings.Split(s, "|")
	if len(f) == 3 {
		f = append(f, "-")
	}
	if len(f) != 4 || strings.TrimSpace(f[0]) == "" {
		return target{}, errors.New("want NAME|PTY PREFIX|PIPE PREFIX[|FAR PREFIX]")
	}
	return target{strings.TrimSpace(f[0]), strings.Fields(f[1]), strings.Fields(f[2]), strings.Fields(f[3])}, nil
}

// config sizes the measurements.
type config struct {
	remote    string        // path of this binary at the far end
	rounds    int           // samples behind each median
	keys      int           // keystrokes per echo sample
	keyGap    time.Duration // pause before each keystroke
	keyBudget time.Duration // an echo sample stops early after this long
	pipeBytes int64
	ptyBytes  int64
	starts    int           // cold starts per sample
	termRate  int           // bytes per second that the slow terminal consumes
	flood     time.Duration // how long the flood runs before Ctrl-C
	timeout   time.Duration // a client is killed after this long
}

var (
	fullConfig = config{
		rounds: 5, keys: 500, keyBudget: 2 * time.Second,
		pipeBytes: 512 << 20, ptyBytes: 32 << 20, starts: 5, flood: time.Second,
	}
	quickConfig = config{
		rounds: 1, keys: 500, keyBudget: time.Second,
		pipeBytes: 256 << 20, ptyBytes: 16 << 20, starts: 3, flood: time.Second,
	}
)

// shellSafe matches words that a shell leaves as they are.
var shellSafe = regexp.MustCompile(`^[A-Za-z0-9_./+-]+$`)

func main() {
	var err error
	switch {
	case len(os.Args) > 1 && os.Args[1] == "remote":
		err = remoteMain(os.Args[2:])
	case len(os.Args) > 1 && os.Args[1] == "delay":
		err = delayMain(os.Args[2:])
	default:
		err = benchMain()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "termbench:", err)
		os.Exit(1)
	}
}

func benchMain() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	var targets []target
	flag.Func("target", "`NAME|PTY PREFIX|PIPE PREFIX` (repeatable; ratios are to the first)", func(s string) error {
		t, err := parseTarget(s)
		targets = append(targets, t)
		return err
	})
	var (
		quick    = flag.Bool("quick", false, "one round of smaller transfers")
		asJSON   = flag.Bool("json", false, "print JSON, with every sample, instead of a table")
		rounds   = flag.Int("rounds", 0, "number of rounds (default 5, or 1 with -quick)")
		only     = flag.String("only", "", "comma-separated subset of "+strings.Join(benchNames(), ","))
		remote   = flag.String("remote", self, "`path` of this binary at the far end")
		keyGap   = flag.Duration("key-gap", time.Millisecond, "pause before each keystroke, so that the path goes idle as it does under a typist")
		termRate = flag.Int("term-rate", 1e6, "`bytes` per second that the terminal consumes in the ctrlc measurement")
		timeout  = flag.Duration("timeout", time.Minute, "kill a client after this long")
	)
	flag.Parse()

	switch {
	case len(targets) == 0 || flag.NArg() > 0:
		return errors.New("usage: termbench [flags] -target 'NAME|PTY PREFIX|PIPE PREFIX' ... (see -h)")
	case !shellSafe.MatchString(*remote):
		return fmt.Errorf("the path %q would need shell quoting: move the binary or set -remote", *remote)
	case *termRate <= 0:
		return errors.New("-term-rate must be positive")
	}
	cfg := fullConfig
	if *quick {
		cfg = quickConfig
	}
	if *rounds > 0 {
		cfg.rounds = *rounds
	}
	cfg.remote, cfg.keyGap, cfg.termRate, cfg.timeout = *remote, *keyGap, *termRate, *timeout

	selected, err := selectBenches(*only)
	if err != nil {
		return err
	}
	rep := run(cfg, selected, targets)
	if *asJSON {
		err = rep.writeJSON(os.Stdout)
	} else {
		err = rep.writeTable(os.Stdout)
	}
	if err == nil && len(rep.Errors) > 0 {
		err = fmt.Errorf("%d measurements failed", len(rep.Errors))
	}
	return err
}

func benchNames() (names []string) {
	for _, b := range benches {
		names = append(names, b.name)
	}
	return names
}

func selectBenches(only string) (selected []bench, err error) {
	if only == "" {
		return benches, nil
	}
	for _, name := range strings.Split(only, ",") {
		i := slices.Index(benchNames(), name)
		if i < 0 {
			return nil, fmt.Errorf("unknown measurement %q", name)
		}
		selected = append(selected, benches[i])
	}
	return selected, nil
}

// run takes the samples. The order of the targets rotates from round to round.
func run(cfg config, selected []bench, targets []target) *report {
	rep := newReport(selected, targets)
	for round := range cfg.rounds {
		fmt.Fprintf(os.Stderr, "round %d/%d\n", round+1, cfg.rounds)
		for _, b := range selected {
			for i := range targets {
				ti := (i + round) % len(targets)
				values, err := b.run(cfg, targets[ti])
				switch {
				case errors.Is(err, errors.ErrUnsupported):
				case err != nil:
					rep.fail(b, ti, err)
				default:
					rep.add(b, ti, values)
				}
			}
		}
	}
	rep.summarize()
	return rep
}

package sandbox

// selfPath still leads to this very program after an upgrade has replaced its file.
func selfPath() string { return "/proc/self/exe" }

// confine works out what the shim applies to the command.
func (b *box) confine(c Command) (err error) {
	if b.spec.Backend == Off {
		return nil
	}
	if b.launch.Filter, err = b.seccompProgram(); err != nil {
		return err
	}
	b.launch.Ruleset, err = b.landlockRuleset(c)
	return err
}

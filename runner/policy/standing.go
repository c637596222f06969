package policy

// StandingGrantNames lists the grants that a session gets without asking.
func (p *Policy) StandingGrantNames() (names []string) {
	for _, grant := range p.Grants {
		if grant.When == Always {
			names = append(names, grant.Name)
		}
	}
	return names
}

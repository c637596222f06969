// Package adapters lists the coding agents that Farhand can drive.
package adapters

import (
	"github.com/farhand/farhand/agentcli/internal/claude"
	"github.com/farhand/farhand/agentcli/internal/codex"
	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/agent"
)

// ByName holds the adapter of each.
var ByName = map[string]driver.Agent{agent.Claude: claude.Agent{}, agent.Codex: codex.Agent{}}

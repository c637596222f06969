// Farhand-relay is the server that runners dial out to and clients connect to.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol/home"
	"github.com/farhand/farhand/relay"
)

func main() {
	root := &cobra.Command{
		Use:   "farhand-relay",
		Short: "The server between your clients and your machines",
		Long: `The server between your clients and your machines.

Each flag of serve is also a variable: --tls-cert is FARHAND_RELAY_TLS_CERT.
The other commands work on the database directly, also while serve runs.`,
		Example: `  farhand-relay serve
  farhand-relay serve --listen :7480 --url https://relay.example:7480
  farhand-relay token --user ada --role admin`,
	}
	root.AddCommand(
		serveCommand(),
		tokenCommand(),
		mfaCommand(),
		backupCommand(),
		migrateCommand(),
	)
	cli.Main(root)
}

func variableFor(flag string) string {
	return "FARHAND_RELAY_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// readVariables gives each flag that was not typed the value of its variable.
func readVariables(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		value := os.Getenv(variableFor(flag.Name))
		if flag.Changed || value == "" || err != nil {
			return
		}
		if cause := flag.Value.Set(value); cause != nil {
			err = cli.Usagef(cmd, "%s=%q is not a valid %s", variableFor(flag.Name), value, flag.Value.Type())
		}
	})
	return err
}

// databaseFlag gives cmd the flag --database, and returns a way to its value.
func databaseFlag(cmd *cobra.Command) (database func() (string, error)) {
	typed := cmd.Flags().String("database", "", "a postgres:// `URL`, or the path of a SQLite file (default: relay.db in the state folder)")
	return func() (string, error) {
		for _, chosen := range []string{*typed, os.Getenv(variableFor("database"))} {
			if chosen != "" {
				return chosen, nil
			}
		}
		state, err := home.Relay.State()
		return filepath.Join(state, "relay.db"), err
	}
}

// openFlag gives cmd the flag --database, and returns a way to open that database.
func openFlag(cmd *cobra.Command) (open func(context.Context) (*relay.Database, error)) {
	database := databaseFlag(cmd)
	return func(ctx context.Context) (*relay.Database, error) {
		name, err := database()
		if err != nil {
			return nil, err
		}
		return relay.OpenDatabase(ctx, name, slog.New(slog.NewTextHandler(os.Stderr, nil)))
	}
}

func printLine(text string) error {
	_, err := fmt.Println(text)
	return err
}

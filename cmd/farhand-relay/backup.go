package main

import (
	"cmp"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write a consistent copy of the database",
		Long: `Write a consistent copy of the database to a new SQLite file, also while serve runs.

To restore it, serve it with --database FILE, or move it to PostgreSQL with migrate.
It holds the relay's keys, so guard it like the database itself.`,
		Example: "  farhand-relay backup /backups/farhand-$(date +%F).db",
		Args:    cobra.ExactArgs(1),
	}
	open := openFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		db, err := open(ctx)
		if err != nil {
			return err
		}
		defer db.Close()
		return db.Backup(ctx, args[0])
	}
	return cmd
}

func migrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate --to URL",
		Short: "Copy a SQLite database into an empty PostgreSQL one",
		Long: `Copy a SQLite database into an empty PostgreSQL one. Tokens and machines go on working.

Stop the relay first: what it writes after the copy stays behind. The SQLite file is kept.
Give the password in PGPASSWORD or ~/.pgpass, or the whole URL in FARHAND_RELAY_TO.`,
		Example: "  farhand-relay migrate --to postgres://farhand@db.example/farhand",
		Args:    cobra.NoArgs,
	}
	to := cmd.Flags().String("to", "", "the postgres:// `URL` to copy to")
	open := openFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		url := cmp.Or(*to, os.Getenv(variableFor("to")))
		if url == "" {
			return cli.Usagef(cmd, "name the PostgreSQL database, with --to postgres://USER@HOST/NAME")
		}
		source, err := open(cmd.Context())
		if err != nil {
			return err
		}
		defer source.Close()
		if err := source.MigrateTo(cmd.Context(), url); err != nil {
			return err
		}
		cli.Noticef("copied; now start the relay with --database and that URL")
		return nil
	}
	return cmd
}

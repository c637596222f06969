package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"os/signal"
	"os/user"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/home"
	"github.com/farhand/farhand/relay"
)

// smtpPassword has no flag, which anybody could read in the process list.
const smtpPassword = "FARHAND_RELAY_SMTP_PASSWORD"

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the relay",
		Long: `Run the relay. The first start prints an admin's login token.

On loopback it speaks plain HTTP. Elsewhere, or when --url is https, it speaks TLS:
with a self-signed key that every token pins, or your certificate, or one from ACME.
Each flag is also a variable: --tls-cert is FARHAND_RELAY_TLS_CERT.`,
		Example: `  farhand-relay serve --listen :7480 --url https://relay.example:7480
  farhand-relay serve --listen :443 --url https://relay.example --acme
  farhand-relay serve --behind-proxy --url https://example.org/farhand`,
		Args:    cobra.NoArgs,
		PreRunE: readVariables,
	}
	var cfg relay.Config
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&cfg.Listen, "listen", relay.DefaultListen, "the `ADDRESS` to listen on")
	flags.StringVar(&cfg.URL, "url", "", "the `URL` at which clients reach the relay; it may have a path")
	database := databaseFlag(cmd)
	admin := flags.String("admin", "", "the `NAME` of the admin that the first start creates (default: your user name)")
	flags.StringVar(&cfg.Advertise, "advertise", "", "in a cluster, the `ADDRESS` at which other nodes reach this one (default: from --listen)")
	flags.StringVar(&cfg.TLSCert, "tls-cert", "", "a PEM `FILE` with the certificate chain; it is read again when it changes")
	flags.StringVar(&cfg.TLSKey, "tls-key", "", "a PEM `FILE` with the certificate's key")
	flags.BoolVar(&cfg.ACME, "acme", false, "get a certificate from Let's Encrypt, accepting its terms; port 443 must lead here")
	flags.StringVar(&cfg.ACMEEmail, "acme-email", "", "the `ADDRESS` for the ACME account")
	flags.StringVar(&cfg.ACMEDirectory, "acme-directory", "", "the `URL` of another ACME directory")
	flags.BoolVar(&cfg.BehindProxy, "behind-proxy", false, "serve plain HTTP to a proxy that does TLS")
	proxies := flags.StringSlice("trusted-proxy", nil, "believe X-Forwarded-For from this `NETWORK` (default: any loopback or private peer)")
	finishSSO := ssoFlags(cmd, &cfg.SSO)
	flags.IntVar(&cfg.MaxConnections, "max-connections", relay.DefaultMaxConnections, "the most open connections")
	flags.IntVar(&cfg.MaxConnectionsPerAddress, "max-connections-per-address", relay.DefaultMaxConnectionsPerAddress, "the most from one address")
	flags.IntVar(&cfg.MaxRequests, "max-requests", relay.DefaultMaxRequests, "the most requests a second with one token")
	flags.StringVar(&cfg.MetricsListen, "metrics-listen", "", "also serve /metrics at this private `ADDRESS`, in plain HTTP and with no token")
	flags.DurationVar(&cfg.AuditKeep, "audit-keep", 0, "delete audit events older than this (default: never)")
	flags.StringVar(&cfg.Notify.SMTP, "smtp", "", "send mail through this `URL`, such as smtp://USER@HOST:587; the password is in "+smtpPassword)
	flags.StringVar(&cfg.Notify.MailFrom, "mail-from", "", "the sender's `ADDRESS` in mail")
	notifyAllow := flags.StringSlice("notify-allow", nil, "let webhooks and ntfy reach this private `NETWORK`")
	logFormat := flags.String("log-format", "text", "text or json")
	logLevel := flags.String("log-level", "info", "debug, info, warn or error")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		log, err := newLogger(*logFormat, *logLevel)
		if err == nil {
			cfg.TrustedProxies, err = parseNetworks(*proxies)
		}
		if err == nil {
			err = finishSSO()
		}
		if err == nil {
			cfg.Notify.SMTPPassword = os.Getenv(smtpPassword)
			cfg.Notify.Allow, err = parseNetworks(*notifyAllow)
		}
		if err != nil {
			return cli.Usagef(cmd, "%v", err)
		}
		if cfg.Database, err = database(); err != nil {
			return err
		}
		if *admin == "" {
			*admin = defaultAdmin()
		}
		return serve(cmd.Context(), cfg, *admin, log)
	}
	return cmd
}

func serve(ctx context.Context, cfg relay.Config, admin string, log *slog.Logger) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	server, err := relay.New(ctx, cfg, log)
	if err != nil {
		return err
	}
	if err = greet(ctx, server, admin); err != nil {
		stop()
		return errors.Join(err, server.Serve(ctx))
	}
	// Programs that start a relay wait for this file. A node with its state in
	// PostgreSQL may have nowhere to write, and needs none.
	if state, err := home.Relay.State(); err == nil {
		if err := home.WriteFile(filepath.Join(state, "url"), []byte(server.URL()+"\n")); err != nil {
			log.Debug("cannot record the URL", "error", err)
		}
	}
	defer cli.MarkServing()()
	log.Info("listening", "address", server.Addr().String(), "url", server.URL(), "version", protocol.Version())
	if err := server.Serve(ctx); err != nil {
		return err
	}
	log.Info("stopped")
	return nil
}

func greet(ctx context.Context, server *relay.Server, admin string) error {
	token, err := server.FirstToken(ctx, admin)
	if err != nil || token == "" {
		return err
	}
	if cli.IsTerminal(os.Stderr) {
		cli.Noticef("this is the first start, so here is a token for the admin %q; paste it into: farhand login", admin)
	}
	return printLine(token)
}

func defaultAdmin() string {
	if me, err := user.Current(); err == nil && protocol.ValidName(me.Username) {
		return me.Username
	}
	return "admin"
}

func newLogger(format, level string) (*slog.Logger, error) {
	var threshold slog.Level
	if threshold.UnmarshalText([]byte(level)) != nil {
		return nil, fmt.Errorf("--log-level is debug, info, warn or error, not %q", level)
	}
	options := &slog.HandlerOptions{Level: threshold}
	switch format {
	case "text":
		return slog.New(slog.NewTextHandler(os.Stderr, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(os.Stderr, options)), nil
	}
	return nil, fmt.Errorf("--log-format is text or json, not %q", format)
}

// parseNetworks reads networks such as 10.0.0.0/8, and single addresses.
func parseNetworks(typed []string) (networks []netip.Prefix, err error) {
	for _, word := range typed {
		network, err := netip.ParsePrefix(word)
		if addr, addrErr := netip.ParseAddr(word); addrErr == nil {
			network, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("%q is not an IP address, or a network like 10.0.0.0/8", word)
		}
		networks = append(networks, network)
	}
	return networks, nil
}

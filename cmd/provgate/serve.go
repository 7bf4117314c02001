package main

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/mirror"
	"github.com/provgate/provgate/internal/session"
)

func serveCommand(a *app) *cobra.Command {
	o := mirror.Options{AccessLog: os.Stdout}
	var client string
	command := &cobra.Command{
		Use:   "serve",
		Short: "Serve approved packages to sandboxes that provgate does not start",
		Long: `Serve approved packages under /npm/, /pypi/simple/, /go/, /cargo/, /maven/ and /deb/, and images under /v2/.
A Kubernetes API server may ask /admission whether an image may run, and /admission/pin for its digest.

Standard output is the access log. / shows what is approved; /healthz, /readyz and /metrics need no token.`,
		Example: `  provgate serve
  provgate serve --print-config npm > ~/.npmrc
  provgate serve --all --listen :8443 --token-file tokens --tls-cert cert.pem --tls-key key.pem --store s3://acme-packages`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.TokenFile = a.path(o.TokenFile)
			o.Cert = a.path(o.Cert)
			o.Key = a.path(o.Key)
			o.URL = strings.TrimSuffix(o.URL, "/")
			if u, err := url.Parse(o.URL); o.URL != "" && (err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https")) {
				return usageError{fmt.Errorf("--url %s is not an address that starts with http:// or https://", o.URL)}
			}
			if client != "" {
				return a.with(session.Bare, func(_ *cobra.Command, s *session.Session, _ []string) error {
					return printConfig(s, client, o)
				})(cmd, args)
			}
			return a.signing(func(cmd *cobra.Command, s *session.Session, _ []string) error {
				ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
				defer stop()
				context.AfterFunc(ctx, stop) // a second signal ends it at once
				return mirror.Serve(ctx, s, o)
			})(cmd, args)
		},
	}
	flags := command.Flags()
	flags.StringVar(&o.Listen, "listen", "127.0.0.1:7873", "listen on `ADDRESS`; beyond loopback it takes --token-file or --anonymous")
	flags.StringVar(&o.URL, "url", "", "the mirror's `URL` as clients see it, where a proxy stands before it")
	flags.StringVar(&o.TokenFile, "token-file", "", "admit the clients whose tokens are the lines of `FILE`")
	flags.BoolVar(&o.Anonymous, "anonymous", false, "hand public packages to clients without a token")
	flags.StringVar(&o.Cert, "tls-cert", "", "speak TLS with the certificates in `FILE`")
	flags.StringVar(&o.Key, "tls-key", "", "the `FILE` with the certificate's key")
	flags.StringVar(&o.Store, "store", "", "share artifacts with other replicas at `LOCATION`: s3://BUCKET/PREFIX or a folder")
	flags.BoolVar(&o.Admit, "admit", false, "approve what passes policy when a token with the scope admit asks for it")
	flags.StringVar(&o.Queue, "queue", "", "serve the team's queue under /queue/, and keep it at `LOCATION`: s3://BUCKET/PREFIX or a folder")
	flags.BoolVar(&o.AdmissionAudit, "admission-audit", false, "let Kubernetes admit every image, with a warning where it would be denied")
	flags.StringVar(&client, "print-config", "",
		"print the settings for `CLIENT` (npm, pnpm, yarn, bun, pip, uv, go, cargo, maven, gradle, apt) and exit")
	selectionFlags(command, &o.All, &o.Manifests)
	command.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	return command
}

func printConfig(s *session.Session, client string, o mirror.Options) error {
	scheme := "http://"
	address := o.Listen
	if o.Cert != "" {
		scheme = "https://"
	}
	if strings.HasPrefix(address, ":") {
		address = "localhost" + address
	}
	settings, err := mirror.ClientConfig(s, client, cmp.Or(o.URL, scheme+address), o.TokenFile != "")
	if err != nil {
		return usageError{err}
	}
	fmt.Print(settings)
	return nil
}

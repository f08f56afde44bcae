package cli

import (
	"fmt"
	"net"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/serve"
)

func newServeCommand() *cobra.Command {
	var (
		load       loadFlags
		host, port = "127.0.0.1", 8501
		config     = serve.Config{MaxBytes: serve.DefaultMaxBytes, MaxInstances: serve.DefaultMaxInstances, MaxQueue: serve.DefaultMaxQueue}
	)
	cmd := &cobra.Command{
		Use:   "serve MODEL",
		Short: "Answer requests for predictions over HTTP",
		Long: `Serve a model in TensorFlow Serving's REST form, until a signal stops it.

MODEL is a run directory, an export, or a published model's folder or Hugging Face name.
A new checkpoint or version is loaded as it appears, and no request is dropped.
An instance is a text, an object of named columns, or an image as {"b64": "..."}. Its answer is predict's JSON.
Any --host but a loopback one needs a token, which is best given as GRAPHTRAIN_TOKEN, or --no-token.`,
		Example: `  train serve runs/tickets
  curl localhost:8501/v1/models/tickets:predict -d '{"instances": ["My card has not arrived"]}'
  train serve sentence-transformers/all-MiniLM-L6-v2 --name embed --port 8080 --precision int8`,
		Args: oneRunDirectory,
		RunE: func(cmd *cobra.Command, args []string) error {
			address, err := net.ResolveTCPAddr("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
			if err != nil {
				return setting.Usagef("--host %.80q is no address of this machine: %v", host, err)
			}
			if !address.IP.IsLoopback() && config.Token == "" && !config.NoToken {
				return setting.Usagef("--host %.80q lets other machines call the model. Set GRAPHTRAIN_TOKEN to a secret, "+
					"such as one from 'openssl rand -hex 32', or pass --no-token if the network keeps strangers out", host)
			}
			surviveClosedPipes()
			config.Load, config.OnNote = load.config, notesTo(cmd)
			server, err := serve.Open(cmd.Context(), args[0], config)
			if err != nil {
				return err
			}
			defer server.Close()
			listener, err := net.ListenTCP("tcp", address)
			if err != nil {
				return fmt.Errorf("%w; choose another --port or --host", err)
			}
			config.OnNote(fmt.Sprintf("POST to http://%s/v1/models/%s:predict", listener.Addr(), server.Name()))
			return server.Serve(cmd.Context(), listener)
		},
	}
	flags := cmd.Flags()
	flags.Var(setting.Text(&config.Name), "name", "the model's `name` in URLs (default: the last part of MODEL)")
	flags.Var(setting.Whole(&port, 0, 65535), "port", "the TCP port; 0 takes a free one")
	flags.StringVar(&host, "host", host, "the `address` to listen on; 0.0.0.0 is every one")
	flags.StringVar(&config.Token, "token", "", "callers must send this `secret` as \"Authorization: Bearer ...\"")
	flags.BoolVar(&config.NoToken, "no-token", false, "answer anyone who can reach --host")
	flags.Var(setting.Whole(&config.MaxBytes, 1, 1<<30), "max-bytes", "the largest request")
	flags.Var(setting.Whole(&config.MaxInstances, 1, 1<<20), "max-instances", "the most instances in a request")
	flags.Var(setting.Whole(&config.MaxQueue, 1, 1<<20), "max-queue", "the most requests that wait for their answers")
	flags.BoolVar(&load.config.Embedding, "embed", false, "answer with vectors, as embed does")
	load.register(flags)
	return cmd
}

package load

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/link"
)

const atOnce = 2 // requests; as many as a client keeps connections for

// fleet is many idle runners in one process. Each has its own enrollment and its
// own TLS link, and greets, beats and redials as farhand-runner does.
type fleet struct {
	relay link.Relay
	admin *client.Client
	ctx   context.Context
	size  int

	running sync.WaitGroup
	greeted atomic.Int64
}

func newFleet(t *testing.T, token string) *fleet {
	login, err := client.ParseLogin(token)
	require.NoError(t, err)
	ctx, stop := context.WithCancel(context.Background())
	f := &fleet{relay: login, admin: client.New(login), ctx: ctx}
	t.Cleanup(func() {
		stop()
		f.running.Wait()
		f.admin.Close()
	})
	return f
}

// grow enrolls and starts runners until there are n.
func (f *fleet) grow(t *testing.T, n int) {
	web := f.relay.HTTPClient()
	defer web.CloseIdleConnections()
	var group errgroup.Group
	group.SetLimit(atOnce)
	for ; f.size < n; f.size++ {
		name := fmt.Sprint("idle-", f.size)
		group.Go(func() error {
			secret, err := f.enroll(web, name)
			if err == nil {
				f.running.Go(func() { f.run(link.Relay{URL: f.relay.URL, Pin: f.relay.Pin, Secret: secret}) })
			}
			return err
		})
	}
	require.NoError(t, group.Wait())
}

func (f *fleet) enroll(web *http.Client, name string) (secret string, _ error) {
	created, err := f.admin.CreateToken(f.ctx, api.TokenRequest{Machine: name})
	if err != nil {
		return "", err
	}
	body, _ := json.Marshal(api.EnrollRequest{PublicKey: make([]byte, 32)})
	request, err := http.NewRequestWithContext(f.ctx, http.MethodPost, f.relay.URL+"/v1/enroll", bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+created.Token)
	response, err := web.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return "", f.relay.Refusal(response)
	}
	var enrolled api.Enrollment
	err = json.NewDecoder(response.Body).Decode(&enrolled)
	return enrolled.Credential, err
}

func (f *fleet) run(relay link.Relay) {
	for backoff := (link.Backoff{}); ; {
		if l, err := relay.Dial(f.ctx, api.RunnerPath); err == nil {
			f.idle(l)
			backoff = link.Backoff{}
		}
		if backoff.Wait(f.ctx) != nil {
			return
		}
	}
}

func (f *fleet) idle(l *link.Link) {
	defer context.AfterFunc(f.ctx, func() { l.Abort(nil) })()
	_ = l.Send(0, protocol.Hello{Version: protocol.Version(), Features: protocol.Features()})
	_ = l.Send(0, protocol.Machine{
		OS: "linux", Arch: "amd64", Sandbox: "bubblewrap",
		Users: []string{"alice"}, Projects: []string{"api", "web"}, Grants: []string{"git", "network", "packages", "push"},
	})
	_ = l.Send(0, protocol.Report{Complete: true})
	_, err := l.Recv()
	if err != nil {
		return
	}
	f.greeted.Add(1)
	defer f.greeted.Add(-1)
	for err == nil {
		_, err = l.Recv()
	}
}

// online reports whether the relay lists the whole fleet, and the real machine, as online.
func (f *fleet) online() bool {
	if int(f.greeted.Load()) < f.size {
		return false // a listing is costly, and would slow what is measured
	}
	machines, _ := f.admin.Machines(f.ctx)
	online := 0
	for _, m := range machines {
		if m.Online {
			online++
		}
	}
	return online == f.size+1
}

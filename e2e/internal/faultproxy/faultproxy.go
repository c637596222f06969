// Package faultproxy is a TCP proxy on loopback that fails as real networks do.
package faultproxy

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Proxy passes connections on to one address.
type Proxy struct {
	listener net.Listener
	target   string
	running  sync.WaitGroup
	rate     atomic.Int64
	passed   atomic.Int64

	mu       sync.Mutex
	changed  sync.Cond
	flows    map[*flow]struct{}
	stalled  bool
	refusals int
	closed   bool
}

// flow is one connection through the proxy.
type flow struct {
	near, far net.Conn // far is nil while it is dialled
	swallowed bool
}

// New starts a proxy to target, a host and port. It stops with the test.
func New(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{listener: listener, target: target, flows: map[*flow]struct{}{}}
	p.changed.L = &p.mu
	p.running.Go(p.accept)
	t.Cleanup(func() {
		listener.Close()
		p.change(func() { p.closed, p.stalled = true, false })
		p.Cut()
		p.running.Wait()
	})
	return p
}

// Addr is the proxy's host and port.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Cut closes every connection, and what is under way is lost.
func (p *Proxy) Cut() {
	p.change(func() {
		for f := range p.flows {
			f.near.Close()
			if f.far != nil {
				f.far.Close()
			}
		}
	})
}

// Stall holds all traffic back until it is called with false. Nothing is lost.
func (p *Proxy) Stall(stalled bool) { p.change(func() { p.stalled = stalled }) }

// BlackHole discards the traffic of the present connections for good, and
// tells neither end when the other gives up. New connections work.
func (p *Proxy) BlackHole() {
	p.change(func() {
		for f := range p.flows {
			f.swallowed = true
		}
	})
}

// HalfCut is BlackHole, but the end that dialled sees its connection close, as after a change of network.
func (p *Proxy) HalfCut() {
	p.change(func() {
		for f := range p.flows {
			f.swallowed = true
			f.near.Close()
		}
	})
}

// Refuse closes the next n connections as soon as they arrive.
func (p *Proxy) Refuse(n int) { p.change(func() { p.refusals = n }) }

// Refusals is how many connections are still to be refused.
func (p *Proxy) Refusals() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.refusals
}

// Throttle limits each direction of each connection. Zero lifts the limit.
func (p *Proxy) Throttle(bytesPerSecond int) { p.rate.Store(int64(bytesPerSecond)) }

// Passed counts the bytes delivered, in both directions.
func (p *Proxy) Passed() int64 { return p.passed.Load() }

func (p *Proxy) change(apply func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	apply()
	p.changed.Broadcast()
}

func (p *Proxy) accept() {
	for {
		near, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() { p.serve(near) })
	}
}

func (p *Proxy) serve(near net.Conn) {
	defer near.Close()
	// Admitting and listing are one step, or a connection could slip past a Refuse and a Cut.
	f, refused := &flow{near: near}, false
	p.change(func() {
		refused = p.closed || p.refusals > 0
		p.refusals = max(p.refusals-1, 0)
		p.flows[f] = struct{}{}
	})
	defer p.change(func() { delete(p.flows, f) })
	if refused {
		return
	}
	far, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer far.Close()
	p.change(func() { f.far = far })
	var back sync.WaitGroup
	back.Go(func() { p.pass(f, near, far) })
	p.pass(f, far, near)
	back.Wait()
}

func (p *Proxy) pass(f *flow, to, from net.Conn) {
	buf := make([]byte, 64<<10)
	for {
		size, rate := len(buf), p.rate.Load()
		if rate > 0 {
			size = min(size, int(rate)/50+1)
		}
		n, err := from.Read(buf[:size])
		if p.open(f) {
			if rate > 0 {
				time.Sleep(time.Duration(n) * time.Second / time.Duration(rate))
			}
			written, _ := to.Write(buf[:n])
			p.passed.Add(int64(written))
			if err != nil {
				to.Close()
			}
		}
		if err != nil {
			return
		}
	}
}

// open waits out a stall, and reports whether f still delivers.
func (p *Proxy) open(f *flow) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.stalled {
		p.changed.Wait()
	}
	return !f.swallowed
}

package main

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

// delayMain is "termbench delay ADDRESS DURATION": a proxy on loopback that
// holds every byte back for that long, each way. It prints its port.
func delayMain(args []string) error {
	if len(args) != 2 {
		return errors.New("usage: termbench delay ADDRESS DURATION")
	}
	delay, err := time.ParseDuration(args[1])
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	for {
		near, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer near.Close()
			far, err := net.Dial("tcp", args[0])
			if err != nil {
				return
			}
			defer far.Close()
			var both sync.WaitGroup
			both.Go(func() { copyLate(far, near, delay) })
			copyLate(near, far, delay)
			both.Wait()
		}()
	}
}

type parcel struct {
	bytes [chunkSize]byte
	n     int
	due   time.Time
}

var parcels = sync.Pool{New: func() any { return new(parcel) }}

func copyLate(to, from net.Conn, delay time.Duration) {
	underWay := make(chan *parcel, 1024)
	go func() {
		defer close(underWay)
		for {
			p := parcels.Get().(*parcel)
			var err error
			if p.n, err = from.Read(p.bytes[:]); err != nil {
				return
			}
			p.due = time.Now().Add(delay)
			underWay <- p
		}
	}()
	for p := range underWay {
		time.Sleep(time.Until(p.due))
		if _, err := to.Write(p.bytes[:p.n]); err != nil {
			from.Close()
		}
		parcels.Put(p)
	}
	_ = to.(*net.TCPConn).CloseWrite()
}

// Everywhere runs one command on every machine that is online. It shows the Go client.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/client"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: everywhere COMMAND [ARG...]")
	}
	if err := everywhere(context.Background(), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func everywhere(ctx context.Context, command []string) error {
	c, err := client.Default() // FARHAND_TOKEN, or what farhand login saved
	if err != nil {
		return err
	}
	defer c.Close()

	machines, err := c.Machines(ctx)
	if err != nil {
		return err
	}
	for _, machine := range machines {
		if !machine.Online {
			continue
		}
		exit, err := c.Run(ctx, machine.Name, protocol.Start{Command: command}, nil, os.Stdout, os.Stderr)
		if err != nil {
			fmt.Printf("%s: %v\n", machine.Name, err)
			continue
		}
		fmt.Printf("%s: status %d\n", machine.Name, exit.Status())
	}
	return nil
}

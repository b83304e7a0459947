// Numinous is the command-line client of a Numinous server.
package main

import (
	"os"

	"github.com/numinous-sandbox/numinous/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }

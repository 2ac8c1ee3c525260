// ledger map|nil: a service that panics on its first request.
package main

import "os"

type account struct{ owner, balance int }

var seen map[string]int
var accounts = map[string]*account{}

//go:noinline
func remember(name string) { seen[name] = 1 }

//go:noinline
func balance(name string) int { return accounts[name].balance }

//go:noinline
func handle(way string) int {
	if way == "map" {
		remember("ann")
	}
	return balance("ann") + 1
}

func main() {
	answers := make(chan int)

	os.WriteFile("ready", nil, 0o644)
	os.ReadFile("gate")
	go func() { answers <- handle(os.Args[1]) }()
	<-answers
}

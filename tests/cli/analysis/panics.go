// panics HOW: ends in one of the ways that Go's runtime reports.
package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"strings"
)

type account struct{ balance int }

var (
	nobody *account
	nine   = 9
	result int
)

func (a *account) read() int { return a.balance }

func total(a *account) int { return a.read() + 1 }

func pick(list []int) int { return list[nine] }

func rest(list []int) []int { return list[nine:] }

// Each level computes for long enough to be sampled.
func descend(depth int) int {
	for i := 0; i < 20000; i++ {
		result += i
	}
	return descend(depth+1) + 1
}

//go:noinline
func work(how string) {
	switch how {
	case "nil":
		result = total(nobody)
	case "index":
		result = pick([]int{1})
	case "slice":
		result = len(rest([]int{1}))
	case "library":
		result = len(strings.Repeat("x", -nine))
	case "deadlock":
		<-make(chan int)
	case "overflow":
		runtime.LockOSThread()
		debug.SetMaxStack(1 << 18)
		result = descend(0)
	}
}

func main() { work(os.Args[1]) }

// Its goroutines grow their stacks and change threads inside handle, of which one call is slow.
package main

import (
	"os"
	"runtime"
	"time"
)

//go:noinline
func grow(depth int) int {
	var room [256]int
	if depth > 0 {
		room[depth%256] = grow(depth - 1)
	}
	return room[0]
}

//go:noinline
func handle(slow bool) {
	grow(50)
	runtime.Gosched()
	if slow {
		time.Sleep(1200 * time.Millisecond)
	}
}

func main() {
	for _, err := os.Stat("go"); err != nil; _, err = os.Stat("go") {
		time.Sleep(10 * time.Millisecond)
	}
	for i := 0; i <= 50; i++ {
		go handle(i == 50)
		time.Sleep(5 * time.Millisecond)
	}
	time.Sleep(time.Hour)
}

// Works in a function that has no frame, and now and then on the runtime's own stack.
package main

var kept []byte

//go:noinline
func leaf(n int) (sum int) {
	for i := 0; i < n; i++ {
		sum += i * i
	}
	return
}

//go:noinline
func middle() {
	kept = make([]byte, 1<<16+leaf(50000)&1)
}

func main() {
	for {
		middle()
	}
}

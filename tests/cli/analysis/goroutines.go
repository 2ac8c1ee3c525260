// Two goroutines take turns on one thread. One grows its stack, and main recovers from a panic.
package main

//go:noinline
func probe() {}

//go:noinline
func produce(numbers chan int) {
	for i := 0; i < 3; i++ {
		numbers <- i
		probe()
	}
	close(numbers)
}

//go:noinline
func deep(n int) int {
	var filler [200]int
	filler[n] = n
	if n == 0 {
		probe()
		return 0
	}
	return deep(n-1) + filler[3]
}

//go:noinline
func consume(numbers chan int, done chan int) {
	for range numbers {
		probe()
	}
	done <- deep(3)
}

//go:noinline
func fail() { panic("caught") }

//go:noinline
func risky() {
	defer func() { _ = recover() }()
	fail()
}

func main() {
	numbers, done := make(chan int), make(chan int)
	go produce(numbers)
	go consume(numbers, done)
	<-done
	risky()
	probe()
}

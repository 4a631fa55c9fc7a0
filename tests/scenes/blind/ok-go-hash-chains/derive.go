package main

import (
	"crypto/sha512"
	"fmt"
	"runtime"
	"sync"
)

const rounds = 200000

func chainEnd(seed int) [sha512.Size]byte {
	digest := sha512.Sum512([]byte(fmt.Sprint("chain-", seed)))
	for round := 0; round < rounds; round++ {
		digest = sha512.Sum512(digest[:])
	}
	return digest
}

func main() {
	ends := make([][sha512.Size]byte, 48)
	seeds := make(chan int)
	var workers sync.WaitGroup
	for i := 0; i < runtime.NumCPU(); i++ {
		workers.Add(1)
		go func() {
			defer workers.Done()
			for seed := range seeds {
				ends[seed] = chainEnd(seed)
			}
		}()
	}
	for seed := range ends {
		seeds <- seed
	}
	close(seeds)
	workers.Wait()
	for _, end := range ends {
		fmt.Printf("%x\n", end[:8])
	}
}

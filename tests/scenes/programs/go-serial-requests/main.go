package main

import (
	"fmt"
	"net/http"
	"os"
	"sync"
)

func fetchStock(item int) {
	if reply, err := http.Get(fmt.Sprint("http://127.0.0.1:28472/", item)); err == nil {
		reply.Body.Close()
	}
}

func main() {
	var group sync.WaitGroup
	for item := 0; item < 12; item++ {
		group.Add(1)
		go func(item int) {
			defer group.Done()
			fetchStock(item)
		}(item)
		if os.Getenv("FIXED") == "" {
			group.Wait()
		}
	}
	group.Wait()
}

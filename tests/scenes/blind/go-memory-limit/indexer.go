package main

import (
	"fmt"
	"strings"
)

type document struct {
	title string
	tags  []string
}

func loadDocuments(count int) []*document {
	documents := make([]*document, count)
	for id := range documents {
		documents[id] = &document{
			title: fmt.Sprintf("quarterly report number %d", id),
			tags:  []string{fmt.Sprint("team-", id%97), fmt.Sprint("year-", id%30)},
		}
	}
	return documents
}

func snippet(d *document) string {
	return strings.Join(append(strings.Fields(strings.ToUpper(d.title)), d.tags...), " ")
}

func main() {
	size := 0
	documents := loadDocuments(200000)
	for pass := 0; pass < 6; pass++ {
		for _, d := range documents {
			size += len(snippet(d))
		}
	}
	fmt.Println(size)
}

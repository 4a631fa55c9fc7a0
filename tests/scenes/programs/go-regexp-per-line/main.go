package main

import (
	"bufio"
	"fmt"
	"os"
	"regexp"
	"strings"
)

const pattern = `^(\d+\.){3}\d+ - \w+ "(GET|POST) (/[a-z]+)+" [45]\d\d$`

var compiled = regexp.MustCompile(pattern)
var fixed = os.Getenv("FIXED") != ""

func matchLine(line string) bool {
	if fixed {
		return compiled.MatchString(line)
	}
	return regexp.MustCompile(pattern).MatchString(line)
}

func main() {
	lines := bufio.NewScanner(strings.NewReader(strings.Repeat("10.0.0.1 - ann \"GET /a/b\" 404\n", 80000)))
	count := 0
	for lines.Scan() {
		if matchLine(lines.Text()) {
			count++
		}
	}
	fmt.Println(count)
}

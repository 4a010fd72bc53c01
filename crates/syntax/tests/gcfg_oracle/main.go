// Reads a JSON list of files' texts, and prints what gcfg makes of each: null for a fatal error.
package main

import (
	"encoding/json"
	"log"
	"os"
	"strings"

	"gopkg.in/gcfg.v1"
)

type section struct {
	X []string `gcfg:"x-1"`
}

func main() {
	var texts []string
	if err := json.NewDecoder(os.Stdin).Decode(&texts); err != nil {
		log.Fatal(err)
	}
	results := make([]map[string][]string, len(texts))
	for i, text := range texts {
		var config struct{ A map[string]*section }
		if gcfg.FatalOnly(gcfg.ReadInto(&config, strings.NewReader(text))) != nil {
			continue
		}
		results[i] = map[string][]string{}
		for name, section := range config.A {
			results[i][name] = append([]string{}, section.X...)
		}
	}
	if err := json.NewEncoder(os.Stdout).Encode(results); err != nil {
		log.Fatal(err)
	}
}

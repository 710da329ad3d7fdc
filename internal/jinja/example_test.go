package jinja_test

import (
	"fmt"
	"log"

	"github.com/saltwire/saltwire/internal/jinja"
	"github.com/saltwire/saltwire/internal/py"
)

func Example() {
	t, err := jinja.NewLanguage().Compile("hosts", "{% for h in hosts | sort %}{{ loop.index }}={{ h.split('.')[0] }} {% endfor %}", jinja.Options{})
	if err != nil {
		log.Fatal(err)
	}
	vars := &jinja.Vars{Values: map[string]py.Value{"hosts": py.NewList("web.example", "db.example")}}
	fmt.Println(t.Render(&jinja.Environment{Vars: vars, Budget: new(jinja.Budget)}))
	// Output: 1=db 2=web  <nil>
}

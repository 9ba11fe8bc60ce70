package continuo

import (
	"context"
	"fmt"
	"strings"
	"testing"
)

type place struct {
	City string `json:"city"`
}

var echo = Typed(func(_ context.Context, p place) (place, error) { return p, nil })

var tools = Tools{Functions: []Function{
	{Name: "echo", Description: "d", Parameters: `{"z": 1, "a": 2}`, Call: echo},
	{Name: "declared_elsewhere", Call: echo},
}}

func TestDeclaringKeepsTheExtraToolsAsTheyAre(t *testing.T) {
	const given = `[{"z":1.0,"a":"<","seed":12345678901234567890,"user":null}%s]`
	const added = `,{"description":"d","name":"echo","parameters":{"z":1,"a":2},"type":"function"}`
	if got, err := tools.declare(fmt.Sprintf(given, "")); got != fmt.Sprintf(given, added) {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestBadExtraToolsAreRefused(t *testing.T) {
	for _, given := range []string{"[", "{}", "null", "[] []", "1"} {
		if got, err := tools.declare(given); err == nil {
			t.Errorf("%s became %s", given, got)
		}
	}
}

func TestTypedEncodesResultsAndChecksArguments(t *testing.T) {
	if got, err := echo(t.Context(), []byte(`{"city": "<Oslo>"}`)); got != `{"city":"<Oslo>"}` {
		t.Errorf("got %s, %v", got, err)
	}
	if _, err := echo(t.Context(), []byte(`{"city": []}`)); !strings.HasPrefix(fmt.Sprint(err), "invalid arguments: ") {
		t.Errorf("got %v", err)
	}
}

package compare

import (
	"strings"
	"testing"
	"time"
)

// conversation is the input for one Normalizer: the body of a request, and the bodies of the responses that followed it, in order.
type conversation struct {
	sent    string
	answers []string
}

func (c conversation) last() Answer {
	var normalizer Normalizer
	var answer Answer
	normalizer.Sent([]byte(c.sent))
	expand := strings.NewReplacer(
		"'", `"`,
		"UID1", "11111111-1111-1111-1111-111111111111",
		"UID2", "22222222-2222-2222-2222-222222222222",
		"NOW", time.Now().UTC().Format(time.RFC3339),
		"EARLIER", time.Now().Add(-time.Minute).UTC().Format(time.RFC3339),
	)
	for _, body := range c.answers {
		answer = normalizer.Answer(200, []byte(expand.Replace(body)))
	}
	return answer
}

func TestOnlyRandomValuesAreIgnored(t *testing.T) {
	said := func(answers ...string) conversation { return conversation{answers: answers} }
	for _, test := range []struct {
		name            string
		real, simulated conversation
		differsAt       string
	}{
		{"UIDs, versions and times", said(`{'uid':'UID1','resourceVersion':'7','t':'NOW'}`), said(`{'uid':'UID2','resourceVersion':'90','t':'EARLIER'}`), ""},
		{"generated names", said(`{'metadata':{'generateName':'a-','name':'a-bcdfg'}}`), said(`{'metadata':{'generateName':'a-','name':'a-x2z4q'}}`), ""},
		{"allocations", said(`{'ip':'10.96.3.4','nodePort':30001}`), said(`{'ip':'10.100.0.9','nodePort':31999}`), ""},
		{"the order of managers", said(`{'managedFields':[{'manager':'a'},{'manager':'b'}]}`), said(`{'managedFields':[{'manager':'b'},{'manager':'a'}]}`), ""},
		{
			"a version that moved on one side",
			said(`{'uid':'UID1','resourceVersion':'7'}`, `{'uid':'UID1','resourceVersion':'7'}`),
			said(`{'uid':'UID1','resourceVersion':'7'}`, `{'uid':'UID1','resourceVersion':'8'}`), "resourceVersion",
		},
		{"a UID that changed on one side", said(`{'uid':'UID1'}`, `{'uid':'UID1'}`), said(`{'uid':'UID1'}`, `{'uid':'UID2'}`), "uid"},
		{
			"an address that the client chose",
			conversation{`"10.96.3.4"`, []string{`{'ip':'10.96.3.4'}`}},
			conversation{`"10.96.3.4"`, []string{`{'ip':'10.96.3.5'}`}}, "ip",
		},
		{"a fixed time", said(`{'t':'2020-01-01T00:00:00Z'}`), said(`{'t':'2020-01-01T00:00:01Z'}`), "t"},
		{"null against absent", said(`{'a':null}`), said(`{}`), "a"},
		{"the length of a list", said(`{'a':[1,1,2]}`), said(`{'a':[1,1]}`), "a[2]"},
		{
			"the wording and order of causes",
			said(`{'kind':'Status','message':'x','details':{'causes':[{'field':'a','message':'x'},{'field':'b'},{'field':'a'}]}}`),
			said(`{'kind':'Status','message':'y','details':{'causes':[{'field':'b'},{'field':'a'}]}}`), "",
		},
		{
			"the type of a cause",
			said(`{'kind':'Status','details':{'causes':[{'field':'a','reason':'FieldValueInvalid'}]}}`),
			said(`{'kind':'Status','details':{'causes':[{'field':'a','reason':'FieldValueRequired'}]}}`), "details.causes",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			var paths []string
			differences := Answers(test.real.last(), test.simulated.last())
			for _, difference := range differences {
				paths = append(paths, difference.Path)
			}
			if got := strings.Join(paths, " "); got != test.differsAt {
				t.Errorf("differences = %v, want them at %q", differences, test.differsAt)
			}
		})
	}
}

package reports

import (
	"encoding/xml"
	"fmt"
)

const toolName = "kubesettle"

type junitCounts struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
}

type junitReport struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suite junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	junitCounts
	Skipped int         `xml:"skipped,attr"`
	Cases   []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitMessage `xml:"failure"`
	Error   *junitMessage `xml:"error"`
	Skipped *junitMessage `xml:"skipped"`
	Output  *junitMessage `xml:"system-out"`
}

type junitMessage struct {
	Message string `xml:"message,attr,omitempty"`
	Type    string `xml:"type,attr,omitempty"`
	Text    string `xml:",cdata"`
}

func renderJUnit(r report) ([]byte, error) {
	runs := r.runs()
	if len(runs) == 0 {
		runs = (&Result{Verdict: Inconclusive, Reason: statusCounts(nil)}).runs() // CI would take a file with no test cases for a success
	}
	suite := junitSuite{junitCounts: junitCounts{Name: toolName, Tests: len(runs)}}
	for _, run := range runs {
		suite.add(run)
	}
	data, err := xml.MarshalIndent(junitReport{junitCounts: suite.junitCounts, Suite: suite}, "", "  ")
	return fmt.Appendf(nil, "%s%s\n", xml.Header, data), err
}

func (s *junitSuite) add(r run) {
	// Report a duration only for a run in real time, since virtual hours would distort a CI dashboard's timings.
	test := junitCase{Name: printable(r.Title), Class: toolName, Time: "0"}
	if r.RealClock {
		test.Time = fmt.Sprintf("%.3f", r.Elapsed.Seconds())
	}
	message := &junitMessage{Message: printable(r.summary()), Type: printable(r.outcome()), Text: r.String()}
	switch r.status() {
	case statusConverged:
		test.Output = &junitMessage{Text: message.Text}
	case statusRefusedOptional:
		test.Skipped = message
		s.Skipped++
	case statusKnown:
		test.Skipped = &junitMessage{Message: "in the baseline: " + message.Message}
		s.Skipped++
		if len(r.Warnings) > 0 {
			test.Output = &junitMessage{Text: section{run: r}.String()}
		}
	case statusDiverged:
		test.Failure = message
		s.Failures++
	default:
		test.Error = message
		s.Errors++
	}
	s.Cases = append(s.Cases, test)
}

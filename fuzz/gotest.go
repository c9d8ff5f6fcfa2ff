package fuzz

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/internal/run/gotest"
)

const (
	maxCasesUnderShort = 100
	logEvery           = 10 * time.Second
)

// flagOverride is a go test flag that takes precedence over the options in the code. Each flag has an environment variable too,
// since `go test ./...` would pass the flag to packages that do not know it.
type flagOverride struct {
	name, usage string
	parse       func(string) (Option, error)
}

// The time flag removes the limit on cases, so it must be applied before the cases flag.
var flagOverrides = []flagOverride{
	{"time", "search for this long, such as 10m", optionParser(time.ParseDuration, func(d time.Duration) Option {
		return func(s *settings) { s.cases = nil; Time(d)(s) }
	})},
	{"cases", "generate this many cases; 0 only replays the saved ones", optionParser(strconv.Atoi, Cases)},
	{"workers", "judge this many cases at once", optionParser(strconv.Atoi, Workers)},
	{"shard", "search one shard, such as 2/4", parseShard},
	{"keep-going", "search on past a failure; false stops at the first", optionParser(strconv.ParseBool, func(on bool) Option { return func(s *settings) { s.keepGoing = on } })},
}

func (o flagOverride) flag() string { return "kubesettle.fuzz." + o.name }

func (o flagOverride) variable() string {
	return "KUBESETTLE_FUZZ_" + strings.ToUpper(strings.ReplaceAll(o.name, "-", "_"))
}

// flagValue is a flag.Value that stays empty unless the flag was given. With isBool set, the flag needs no value.
type flagValue struct {
	text   string
	isBool bool
}

func (v *flagValue) String() string        { return v.text }
func (v *flagValue) Set(text string) error { v.text = text; return nil }
func (v *flagValue) IsBoolFlag() bool      { return v.isBool }

func init() {
	if testing.Testing() {
		for _, o := range flagOverrides {
			flag.Var(&flagValue{isBool: o.name == "keep-going"}, o.flag(), o.usage+" (or set "+o.variable()+")")
		}
	}
}

func flagText(name string) string {
	if f := flag.Lookup(name); f != nil {
		return f.Value.String()
	}
	return ""
}

func optionParser[T any](parse func(string) (T, error), option func(T) Option) func(string) (Option, error) {
	return func(text string) (Option, error) {
		value, err := parse(text)
		return option(value), err
	}
}

func parseShard(text string) (Option, error) {
	before, after, _ := strings.Cut(text, "/")
	number, err := strconv.Atoi(before)
	count, countErr := strconv.Atoi(after)
	return Shard(number, count), cmp.Or(err, countErr)
}

// applyFlagOverrides applies the -kubesettle.fuzz.* flags and their environment variables on top of the options.
func (s *settings) applyFlagOverrides() error {
	for _, o := range flagOverrides {
		text := cmp.Or(flagText(o.flag()), os.Getenv(o.variable()))
		if text == "" {
			continue
		}
		option, err := o.parse(text)
		if err != nil {
			return fmt.Errorf("-%s or %s is %q, which cannot be read; it means: %s", o.flag(), o.variable(), text, o.usage)
		}
		if option(s); s.err != nil {
			return fmt.Errorf("-%s or %s: %w", o.flag(), o.variable(), s.err)
		}
	}
	return nil
}

var unsafeInFolder = regexp.MustCompile(`[^\pL\pN_-]+`)

// folderOf returns the folder for a test's saved cases. Each named scenario in the test gets a subfolder.
func folderOf(test, scenario string) string {
	folder := filepath.Join("testdata", "kubesettle")
	for _, part := range append(strings.Split(cmp.Or(test, "search"), "/"), scenario) {
		letters := []rune(unsafeInFolder.ReplaceAllString(part, "_"))
		folder = filepath.Join(folder, string(letters[:min(len(letters), 60)]))
	}
	return folder
}

// searches counts the searches that each running test has started, so that nameSearch can number them.
var searches = struct {
	sync.Mutex
	ofTest map[*testing.T]int
}{ofTest: map[*testing.T]int{}}

// nameSearch returns a name for a new fuzz search: "TestSites 2" is the second search in TestSites. The fuzzer starts copies of the test
// binary to use more cores, and this name tells each copy which search to work on.
func nameSearch(t *testing.T) string {
	searches.Lock()
	defer searches.Unlock()
	searches.ofTest[t]++
	t.Cleanup(func() {
		searches.Lock()
		defer searches.Unlock()
		delete(searches.ofTest, t)
	})
	return fmt.Sprint(t.Name(), " ", searches.ofTest[t])
}

// campaignFor prepares a search that runs in a Go test. It applies the test's flags and deadline, and sets the
// default folder and progress log.
func campaignFor(t harness.TB, base harness.Scenario, options []Option) (*campaign, error) {
	s, err := newSettings(options)
	if err = cmp.Or(err, s.applyFlagOverrides()); err != nil {
		return nil, err
	}
	if s.baseline == nil {
		if s.baseline, err = gotest.Baseline(); err != nil {
			return nil, err
		}
	}
	test := gotest.Name(t)
	if s.folder == nil {
		s.folder = new(folderOf(test, base.Name))
	}
	if logger, ok := t.(interface{ Logf(string, ...any) }); ok && s.progress == nil {
		next := logEvery
		s.progress = func(p Progress) {
			if p.Elapsed >= next {
				next = p.Elapsed + logEvery
				logger.Logf("kubesettle: %s", p)
			}
		}
	}
	c, err := newCampaign(base, s, test)
	if err != nil {
		return nil, err
	}
	// To use more cores, the fuzzer starts copies of the test binary that rerun this test by its name. A Ginkgo spec cannot be rerun that
	// way, so this needs a plain *testing.T.
	if plain, ok := t.(*testing.T); ok && !s.workersGiven && c.plan.Virtual() {
		c.name, c.helperCount = nameSearch(plain), runtime.GOMAXPROCS(0)-1
	}
	c.testShort = flagText("test.short") == "true"
	if timed, ok := t.(interface{ Deadline() (time.Time, bool) }); ok {
		if deadline, ok := timed.Deadline(); ok {
			// Leave half of the remaining time for later tests, unless a long search was asked for.
			left, share := time.Until(deadline), 0.5
			if s.time > 0 {
				share = 0.8
			}
			c.searchBy = time.Now().Add(time.Duration(share * float64(left)))
			c.shrinkBy = c.searchBy.Add(deadline.Sub(c.searchBy) / 2)
			c.confirmBy = c.shrinkBy.Add(deadline.Sub(c.shrinkBy) / 2)
		}
	}
	return c, nil
}

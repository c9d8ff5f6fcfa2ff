package judge_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const seeds = 3

// checkEveryTranscript tests that some random change to a run's writes does not change the verdict. A transcript is a run's writes, stored
// as text in testdata. The callback is given each transcript with several seeds, makes the change, and returns the verdicts to compare.
func checkEveryTranscript(t *testing.T, verdict func(t *testing.T, tr transcript, random *rand.Rand) (got, want string)) {
	t.Parallel()
	for n, tr := range transcripts(t) {
		t.Run(tr.name, func(t *testing.T) {
			for seed := range uint64(seeds) {
				if got, want := verdict(t, tr, rand.New(rand.NewPCG(seed, uint64(n)))); got != want {
					t.Errorf("with seed %d, got\n%s\nwant\n%s", seed, got, want)
				}
			}
		})
	}
}

func TestRenamingChangesNoVerdict(t *testing.T) {
	// The test inputs name their fields "one" and "two". Rename those to names that would mislead the loop detector if it drew conclusions
	// from field names.
	misleading := []string{"image", "latency", "lastTransitionTime", "replicas", "count", "hash", "checksum", "observedGeneration", "resourceVersion", "age", "flags", "time"}
	checkEveryTranscript(t, func(t *testing.T, tr transcript, random *rand.Rand) (string, string) {
		fields := random.Perm(len(misleading))
		names := map[string]string{
			"one": misleading[fields[0]], "two": misleading[fields[1]],
			"Thing": []string{"Backup", "Certificate", "Heartbeat", "Lock"}[random.IntN(4)],
			"thing": []string{"leader", "xkcdz", "backup-123456", "lock"}[random.IntN(4)],
		}
		rename := func(text string) string {
			return regexp.MustCompile(`\b(one|two|Thing|thing)\b`).ReplaceAllStringFunc(text, func(word string) string { return names[word] })
		}
		lines := strings.Split(rename(strings.Join(tr.lines, "\n")), "\n")
		return sortedWords(verdictOf(t, lines, onTime)), sortedWords(rename(strings.Join(tr.want, "\n")))
	})
}

// sortedWords sorts the words of a verdict, since renaming fields and objects changes the order in which they are listed.
func sortedWords(verdict string) string {
	words := strings.Fields(verdict)
	slices.Sort(words)
	return strings.Join(words, " ")
}

func TestDelayingAWakeUpChangesNoVerdict(t *testing.T) {
	checkEveryTranscript(t, func(t *testing.T, tr transcript, random *rand.Rand) (string, string) {
		late := func() time.Duration { return time.Duration(random.Int64N(int64(2 * time.Second))) }
		return verdictOf(t, tr.lines, late), strings.Join(tr.want, "\n")
	})
}

func TestQuietObjectsChangeNoVerdict(t *testing.T) {
	checkEveryTranscript(t, func(t *testing.T, tr transcript, random *rand.Rand) (string, string) {
		quiet := []string{
			fmt.Sprint("repeat ", 1+random.IntN(60)),
			"0s scenario - create Quiet/quiet-<i> spec/size=<dice>",
			"0s bystander start create Child/child-<i> owner=Quiet/quiet-<i>",
			"0s bystander same update Quiet/quiet-<i> status/phase=Ready",
			"end",
		}
		return verdictOf(t, slices.Concat(quiet, tr.lines), onTime), strings.Join(tr.want, "\n")
	})
}

func TestATraceFileGetsTheSameVerdict(t *testing.T) {
	t.Parallel()
	for _, tr := range transcripts(t) {
		var file bytes.Buffer
		encoder := trace.NewEncoder(&file)
		play(t, tr.lines, encoder.Record, onTime)
		j := judge.New(smallLimits)
		if err := trace.Replay(&file, j.Observe); err != nil || encoder.Err() != nil {
			t.Fatal(err, encoder.Err())
		}
		if got := summary(j.Outcome()); !slices.Equal(got, tr.want) {
			t.Errorf("%s: got %q, want %q", tr.name, got, tr.want)
		}
	}
}

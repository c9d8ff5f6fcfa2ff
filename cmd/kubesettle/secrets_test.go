package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestARerunTakesCredentialsFromTheEnvironment(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "postgres.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {username: postgres, password: open-sesame}\n")
	var flags sessionFlags
	var got string
	cmd := &cobra.Command{Use: "run", RunE: func(cmd *cobra.Command, argv []string) error {
		config, err := flags.scenario.load(cmd, argv)
		if err == nil {
			got = (&session{scenarioConfig: config, cmd: cmd, secrets: secretsOf(config)}).rerunCommand(nil, nil)
		}
		return err
	}}
	flags.register(cmd)
	operator := filepath.ToSlash(testBinary(t))
	cmd.SetArgs(append(strings.Fields("-f postgres.yaml --strict=false -e DB_PASS=a -e URL=db://u:letmein@db -e OTHER=q8Zk2mPw -e LEVEL=debug -e BIND=:{{port}} --"),
		operator, "--api-token=abc", "--password", "x y", "open-sesame", "--user", "postgres", "--key", "./tls.key", "--db-pass=b", "--api-token=def"))
	if err := cmd.Execute(); err != nil {
		t.Fatal(err)
	}
	want := `run -e DB_PASS -e URL -e OTHER -e LEVEL=debug -e 'BIND=:{{port}}' -f postgres.yaml --strict=false -- ` + shellQuote(operator) +
		` --api-token="${API_TOKEN:?}" --password "${PASSWORD:?}" "${ARG4:?}" --user postgres --key ./tls.key` +
		` --db-pass="${ARG9:?}" --api-token="${ARG10:?}"`
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestTheOperatorsSettingsReachNoLogOrError(t *testing.T) {
	t.Parallel()
	run := runOnRealClock(t, "-e", "DB_PASS=open-sesame", "-e", "URL=db://u:letmein@db", "--", "sh", "-c", `echo "with $DB_PASS, letmein and $1"; exit 1`, "sh", "--token=abracadabra").
		wantExit(exitBadInput, "with <redacted>, <redacted> and --token=<redacted>")
	if want := "with <redacted>, <redacted> and --token=<redacted>\n"; run.log != want {
		t.Errorf("the log is %q", run.log)
	}
}

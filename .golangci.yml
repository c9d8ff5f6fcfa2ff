version: "2"
run:
  tests: true
  timeout: 20m
linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - misspell
    - unconvert
    - usestdlibvars
  settings:
    # Each part imports only those below it: see docs/architecture.md.
    depguard:
      rules:
        slicesx:
          files: ["**/internal/slicesx/**", "!$test"]
          deny:
            - {pkg: github.com/kubesettle/kubesettle, desc: every other package lies above slicesx}
        files:
          files: ["**/internal/files/**", "!$test"]
          deny:
            - {pkg: github.com/kubesettle/kubesettle/internal/trace, desc: trace lies above files}
            - {pkg: github.com/kubesettle/kubesettle/internal/judge, desc: judge lies above files}
            - {pkg: github.com/kubesettle/kubesettle/internal/sim, desc: sim lies above files}
            - {pkg: github.com/kubesettle/kubesettle/internal/gen, desc: gen lies above files}
            - {pkg: github.com/kubesettle/kubesettle/internal/envtest, desc: envtest lies above files}
            - {pkg: github.com/kubesettle/kubesettle/internal/run, desc: run lies above files}
            - {pkg: github.com/kubesettle/kubesettle/internal/live, desc: live lies above files}
            - {pkg: github.com/kubesettle/kubesettle/harness, desc: harness lies above files}
            - {pkg: github.com/kubesettle/kubesettle/fuzz, desc: fuzz lies above files}
        trace:
          files: ["**/internal/trace/**", "!$test"]
          deny:
            - {pkg: github.com/kubesettle/kubesettle/internal/judge, desc: judge lies above trace}
            - {pkg: github.com/kubesettle/kubesettle/internal/sim, desc: sim lies above trace}
            - {pkg: github.com/kubesettle/kubesettle/internal/gen, desc: gen lies above trace}
            - {pkg: github.com/kubesettle/kubesettle/internal/envtest, desc: envtest lies above trace}
            - {pkg: github.com/kubesettle/kubesettle/internal/run, desc: run lies above trace}
            - {pkg: github.com/kubesettle/kubesettle/internal/live, desc: live lies above trace}
            - {pkg: github.com/kubesettle/kubesettle/harness, desc: harness lies above trace}
            - {pkg: github.com/kubesettle/kubesettle/fuzz, desc: fuzz lies above trace}
        judge:
          files: ["**/internal/judge/**", "!$test"]
          deny:
            - {pkg: github.com/kubesettle/kubesettle/internal/sim, desc: sim lies above judge}
            - {pkg: github.com/kubesettle/kubesettle/internal/gen, desc: gen lies above judge}
            - {pkg: github.com/kubesettle/kubesettle/internal/envtest, desc: envtest lies above judge}
            - {pkg: github.com/kubesettle/kubesettle/internal/run, desc: run lies above judge}
            - {pkg: github.com/kubesettle/kubesettle/internal/live, desc: live lies above judge}
            - {pkg: github.com/kubesettle/kubesettle/harness, desc: harness lies above judge}
            - {pkg: github.com/kubesettle/kubesettle/fuzz, desc: fuzz lies above judge}
        sim:
          files: ["**/internal/sim/**", "!$test"]
          deny:
            - {pkg: github.com/kubesettle/kubesettle/internal/judge, desc: judge lies above sim}
            - {pkg: github.com/kubesettle/kubesettle/internal/gen, desc: gen lies above sim}
            - {pkg: github.com/kubesettle/kubesettle/internal/envtest, desc: envtest lies above sim}
            - {pkg: github.com/kubesettle/kubesettle/internal/run, desc: run lies above sim}
            - {pkg: github.com/kubesettle/kubesettle/internal/live, desc: live lies above sim}
            - {pkg: github.com/kubesettle/kubesettle/harness, desc: harness lies above sim}
            - {pkg: github.com/kubesettle/kubesettle/fuzz, desc: fuzz lies above sim}
        gen:
          files: ["**/internal/gen/**", "!$test"]
          deny:
            - {pkg: github.com/kubesettle/kubesettle/internal/judge, desc: judge lies above gen}
            - {pkg: github.com/kubesettle/kubesettle/internal/envtest, desc: envtest lies above gen}
            - {pkg: github.com/kubesettle/kubesettle/internal/run, desc: run lies above gen}
            - {pkg: github.com/kubesettle/kubesettle/internal/live, desc: live lies above gen}
            - {pkg: github.com/kubesettle/kubesettle/harness, desc: harness lies above gen}
            - {pkg: github.com/kubesettle/kubesettle/fuzz, desc: fuzz lies above gen}
        envtest:
          files: ["**/internal/envtest/**", "!$test"]
          deny:
            - {pkg: github.com/kubesettle/kubesettle/internal/judge, desc: judge lies above envtest}
            - {pkg: github.com/kubesettle/kubesettle/internal/run, desc: run lies above envtest}
            - {pkg: github.com/kubesettle/kubesettle/internal/live, desc: live lies above envtest}
            - {pkg: github.com/kubesettle/kubesettle/harness, desc: harness lies above envtest}
            - {pkg: github.com/kubesettle/kubesettle/fuzz, desc: fuzz lies above envtest}
        run:
          files: ["**/internal/run/**", "!$test"]
          deny:
            - {pkg: github.com/kubesettle/kubesettle/internal/live, desc: live lies above run}
            - {pkg: github.com/kubesettle/kubesettle/harness, desc: harness lies above run}
            - {pkg: github.com/kubesettle/kubesettle/fuzz, desc: fuzz lies above run}
        live:
          files: ["**/internal/live/**", "!$test"]
          deny:
            - {pkg: github.com/kubesettle/kubesettle/harness, desc: harness lies above live}
            - {pkg: github.com/kubesettle/kubesettle/fuzz, desc: fuzz lies above live}
  exclusions:
    presets:
      - std-error-handling
issues:
  max-issues-per-linter: 0
  max-same-issues: 0

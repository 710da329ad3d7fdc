version: "2"
run:
  build-tags: [salt, haproxy]
  allow-parallel-runners: true
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, forbidigo, intrange, misspell, modernize, nolintlint, revive, unconvert, usestdlibvars, wastedassign]
  settings:
    forbidigo:
      forbid:
        - pattern: ^synctest\.Test$
          msg: call Test of internal/lab/bubble, or the race detector may crash
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0

version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - misspell
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
  settings:
    errcheck:
      exclude-functions:
        # Closing a descriptor fails only for reasons that no caller can act on.
        - golang.org/x/sys/unix.Close
        - (*database/sql.Tx).Rollback
    misspell:
      ignore-rules: [cancelled, cancelling]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,testing.TB" }]
        - name: error-return
        - name: error-strings
        - name: exported
          arguments: [disableChecksOnMethods, disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
  exclusions:
    # Unchecked Close, Flush, Remove and printing.
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/numinous-sandbox/numinous]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

name: staleproof
description: Finds stale and torn reads, lost updates, locking errors and broken migrations in programs that use SQLite
inputs:
  backend:
    description: The backend file
    default: staleproof.toml
  arguments:
    description: More arguments for `staleproof check`, such as `--time 60s`
    default: ""
  wheel:
    description: >-
      A wheel's path or URL. By default it is that of the release that this action's ref names,
      and with no such release the action's own source is built
    default: ""
  out:
    description: The results folder. It also names the artifact and the category in code scanning
    default: staleproof-out
  code-scanning:
    description: With `true`, uploads the causes to code scanning, which needs `security-events` write permission
    default: "false"
runs:
  using: composite
  steps:
    - id: check
      run: '"$GITHUB_ACTION_PATH/run"'
      shell: bash
      env:
        BACKEND: ${{ inputs.backend }}
        ARGUMENTS: ${{ inputs.arguments }}
        WHEEL: ${{ inputs.wheel }}
        OUT: ${{ inputs.out }}
        REPOSITORY: ${{ github.action_repository }}
        REF: ${{ github.action_ref }}
        GH_TOKEN: ${{ github.token }}
    - uses: actions/upload-artifact@v6
      if: ${{ !cancelled() }}
      with:
        name: ${{ steps.check.outputs.name }}
        path: ${{ inputs.out }}
    - uses: github/codeql-action/upload-sarif@v4
      if: ${{ !cancelled() && inputs.code-scanning == 'true' }}
      with:
        sarif_file: ${{ inputs.out }}/staleproof.sarif
        category: ${{ steps.check.outputs.name }}

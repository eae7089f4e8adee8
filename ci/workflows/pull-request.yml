# Copy to .github/workflows/. Set the repository variable STALEPROOF_GIT to staleproof's git URL.
name: staleproof
on: pull_request
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: cargo install --locked --git "$SOURCE" staleproof-cli
        env:
          SOURCE: ${{ vars.STALEPROOF_GIT }}
      - run: staleproof check
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: staleproof
          path: staleproof-out

# Copy to .github/workflows/. Write staleproof's git URL after SOURCE: a repository variable
# would be empty in a run for a fork.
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
          SOURCE: PUT-THE-GIT-URL-HERE
      - run: staleproof check
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: staleproof
          path: staleproof-out

# Copy to .github/workflows/. Put staleproof's repository in the place of OWNER/staleproof.
name: staleproof
on: pull_request
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: OWNER/staleproof/ci/action@main

# Copy to .github/workflows/. Write staleproof's git URL after SOURCE: a repository variable
# would be empty in a run for a fork.
name: staleproof nightly
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
permissions:
  contents: read
env:
  SOURCE: PUT-THE-GIT-URL-HERE
jobs:
  shard:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - run: cargo install --locked --git "$SOURCE" staleproof-cli
      - run: >-
          staleproof check --time 30m --preemptions 2 --require all
          --seed ${{ github.run_number }} --shard ${{ matrix.shard }}/4
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: staleproof-out
  merge:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - run: cargo install --locked --git "$SOURCE" staleproof-cli
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
      - run: staleproof merge shard-*
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: staleproof
          path: staleproof-out

# Copy to .github/workflows/. Put staleproof's repository in the place of OWNER/staleproof.
name: staleproof nightly
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  shard:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5
      - uses: OWNER/staleproof/ci/action@main
        with:
          arguments: >-
            --time 30m --preemptions 2 --require all
            --seed ${{ github.run_number }} --shard ${{ matrix.shard }}/4
          out: shard-${{ matrix.shard }}
  merge:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - run: pipx install git+https://github.com/OWNER/staleproof@main
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
      - run: staleproof merge shard-*
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: staleproof
          path: staleproof-out

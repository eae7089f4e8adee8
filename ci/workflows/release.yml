# For staleproof's own repository. It attaches each platform's packages to a draft release, and
# sends nothing to a registry.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  package:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - run: ci/package dist
      - id: built
        run: echo "wheel=$(echo dist/*.whl)" >>"$GITHUB_OUTPUT"
      - uses: ./ci/action
        with:
          wheel: ${{ steps.built.outputs.wheel }}
          backend: store
          out: checked-on-${{ matrix.runner }}
      - uses: actions/upload-artifact@v6
        with:
          name: dist-${{ matrix.runner }}
          path: dist
  draft:
    needs: package
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: dist-*
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}

name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  dist:
    runs-on: ubuntu-24.04
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v4
      - name: The tag is the version
        run: grep --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: rustup toolchain install 1.95 --profile minimal --target aarch64-unknown-linux-gnu && rustup default 1.95
      - run: make dist
      - run: make dist-check
      # An artifact keeps neither links nor modes.
      - run: tar -cf dist.tar dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist.tar

  # Each platform gets the whole folder, with a CLI of its own.
  package:
    needs: dist
    strategy:
      matrix:
        include:
          - {platform: linux-x86_64, runner: ubuntu-24.04, build: false}
          - {platform: linux-arm64, runner: ubuntu-22.04-arm, build: true}
          - {platform: macos-arm64, runner: macos-15, build: true}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - run: tar -xf dist.tar
      - if: matrix.build
        run: |
          rustup toolchain install 1.95 --profile minimal && rustup default 1.95
          cargo build --release --locked --bin joiner
          cp target/release/joiner dist/joiner
          PYTHONPATH=scripts python3 -c 'import make_dist; make_dist.write_checksums(make_dist.CHECKOUT / "dist")'
      - run: |
          mv dist "joiner-$GITHUB_REF_NAME"
          tar -czf "joiner-$GITHUB_REF_NAME-$PLATFORM.tar.gz" "joiner-$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: package-${{ matrix.platform }}
          path: "*.tar.gz"

  publish:
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: package-*
          merge-multiple: true
      - run: |
          sha256sum -- *.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes -- *.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}

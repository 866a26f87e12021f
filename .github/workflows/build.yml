name: Test and build

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        # The app runs on systems no older than the one that built it.
        os: [ubuntu-22.04, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - if: runner.os == 'Linux'
        run: |
          make qt-libraries
          sudo apt-get update -qq
          sudo apt-get install -y -qq xvfb
          echo "SCREEN=xvfb-run -a" >> "$GITHUB_ENV"
      - run: python -m pip install -c constraints.txt -e ".[test]"
      - run: python -m pytest -n 2
      - if: ${{ !cancelled() }}
        run: python packaging/build.py
      - if: ${{ !cancelled() }}
        run: $SCREEN python -m pytest packaging/test_shipped.py
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: tensorstep-${{ runner.os }}
          path: dist/tensorstep-*

name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install -e '.[test]'
      - run: dmtool --precompile

      - name: Run each job
        run: |
          dmtool lsh 'fixtures/corpus.json*' --emit unique -o clean/ --checkpoint work/ --require 'items>0'
          dmtool svm train fixtures/train.txt --kernel rbf --test fixtures/test.txt --require 'accuracy>=0.95'
          dmtool kmeans fit fixtures/points.csv -k 5
          dmtool bandit replay fixtures/clicks.txt.gz --policy linucb,random
          dmtool imtrends build fixtures/crawl.warc.gz -o trends/

      # The test suite sends signals, forks and limits its open files, none of which Windows can do.
      - if: runner.os != 'Windows'
        run: pytest -n auto
      - if: runner.os == 'Windows'
        run: pytest dmtool/api

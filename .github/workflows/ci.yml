name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Install PyTorch's CPU build, since the default one fills the disk
        run: |
          python -m venv .venv
          pipx run uv pip install --python .venv --torch-backend cpu -r envs/requirements-arks.txt
      - run: sudo --preserve-env env "PATH=$PATH:$CONDA/condabin" bash .ci/run

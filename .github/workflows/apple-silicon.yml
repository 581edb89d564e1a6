name: Apple Silicon

on: [push, pull_request]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: macos-26
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0  # Some tests run the last release.
      - name: Keep Mimi between runs
        uses: actions/cache@v6
        with:
          path: ~/.cache/huggingface
          key: mimi
      - run: make setup-dev
      - name: Fail unless MLX has Metal, as the tests would also pass on the CPU
        run: .venv/bin/python -c "import mlx.core as mx; assert mx.metal.is_available()"
      - run: make test
      - name: Test the engine on the newest MLX that is allowed
        run: |
          uv pip install --upgrade-package mlx --upgrade-package mlx-metal --editable .
          .venv/bin/pytest tests/engine

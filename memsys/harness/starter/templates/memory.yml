# Commit reports/baseline/ too: without it, the gate cannot see a fall in quality.
name: memory
on: [pull_request]
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - uses: actions/cache@v4
        with: { path: ~/.cache/memsys/models, key: memsys-models-1 }
      # Add whatever your own system needs to this step.
      - run: pip install "git+${MEMSYS_GIT_URL:?set this repository variable to the address that you clone memsys from}"
        env: { MEMSYS_GIT_URL: "${{ vars.MEMSYS_GIT_URL }}" }
      - run: memsys eval --dataset cases.csv --system my_memory:MyMemory --out runs/mine
      - run: memsys gate runs/mine
      - uses: actions/upload-artifact@v4
        if: always()
        with: { name: memory-report, path: runs/mine }

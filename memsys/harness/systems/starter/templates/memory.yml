# Commit reports/baseline/ too: without it the gate cannot judge, and this job fails.
name: memory
on: [pull_request]
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: { python-version: "3.11" }
      - uses: actions/cache@v5
        with: { path: ~/.cache/memsys/models, key: memsys-models-1 }
      # Add whatever your own system needs to this step.
      - run: pip install "git+${MEMSYS_GIT_URL:?set this repository variable to the address that you clone memsys from}@${MEMSYS_COMMIT:?set this repository variable to the commit of memsys that made your baseline}"
        env:
          MEMSYS_GIT_URL: "${{ vars.MEMSYS_GIT_URL }}"
          MEMSYS_COMMIT: "${{ vars.MEMSYS_COMMIT }}"
      - run: memsys eval --dataset cases.csv --system my_memory:MyMemory --out runs/mine
      - run: memsys gate runs/mine
      - uses: actions/upload-artifact@v6
        if: always()
        with: { name: memory-report, path: runs/mine }

# A sweep of a few minutes. It names no data, so it runs on the synthetic corpus.
budget: [2MMAC, 5MMAC]
space: [default, separable]
trials: 8
epochs: 3

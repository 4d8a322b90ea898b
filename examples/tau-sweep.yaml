# The full DCASE Task 1 challenge. Paths are relative to this file.
#
# An entry's score is a mean over all five subsets, so networks are searched on a small one and on the whole.
# Afterwards, retrain one search, and name the winners of others with --slot.
data: TAU-urban-acoustic-scenes-2022-mobile-development
# responses: microphone-responses
budget: 30MMAC
memory: 128kB
subset: [10, 100]
space: [default, cp-mobile]
seed: [0, 100]  # far apart, since a search's finals use the next five seeds
trials: 200

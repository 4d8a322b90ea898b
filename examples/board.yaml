# A board of your own, for --board examples/board.yaml. It is named after this file.
clock: 120MHz
ram: 640KiB
flash: 2MiB

# What the rest of your firmware takes. These are the defaults.
runtime_ram: 16KiB
runtime_flash: 160KiB
stack: 8KiB

# Your own measurements, to refit the estimate of latency: see docs/boards.md.
# profile: layer_cycles.csv
# cycles: {add: 45, fft: 250000}

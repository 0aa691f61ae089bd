"""The largest inputs that batchcast accepts. Each is above what real sites bring."""

MAX_JOBS = 50_000_000
MAX_NODES = 200_000
MAX_CORES = 50_000_000
MAX_SPAN_S = 30 * 365 * 86_400
MAX_LINE_BYTES = 16 * 2**20
MAX_FILE_BYTES = 32 * 2**30  # after decompression
MAX_SWEEP_RUNS = 100_000

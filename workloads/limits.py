"""The largest inputs that batchcast accepts. Each is above what real sites bring."""

MAX_JOBS = 50_000_000
MAX_NODES = 200_000
MAX_CORES = 50_000_000
MAX_MEMORY_MIB = 2**36  # of one job: 64 PiB
MAX_SPAN_S = 30 * 365 * 86_400
MAX_RUN_S = 2 * 365 * 86_400  # of one job's run or wait
MAX_OWN_COLUMNS = 100  # that are kept of a table, unless the user names them
MAX_UNREADABLE = 100_000  # records
MAX_LINE_BYTES = 16 * 2**20
MAX_FILE_BYTES = 32 * 2**30  # after decompression
MAX_JSON_BYTES = 2**29  # that must be parsed at once: one job, or the profiles of a Batsim workload
MAX_COMPRESSION = 200  # how many times a file may grow as it is decompressed, once past 16 MiB
MAX_SWEEP_RUNS = 100_000

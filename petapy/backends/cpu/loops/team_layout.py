"""The tables of 64-bit words through which Python, the calling thread and the workers talk."""

# A stage.
FUNCTION, BLOCK, TASKS = range(3)
STAGE_WORDS = 3

# A group of stages that is shared out at once. Thread n begins with the pieces from SHARES[n] to SHARES[n + 1].
STAGES, STAGE_COUNT, BY_ELEMENT, PIECES, PIECE_COUNT, SHARES, WORK = range(7)
GROUP_WORDS = 7

# A piece. A unit is one batch element of all stages if BY_ELEMENT is set, and otherwise a task of one stage.
STAGE, FIRST_UNIT, END_UNIT = range(3)
PIECE_WORDS = 3

# The team is a row for the present job, a row for its progress, and a row for each thread.
# Rows are two cache lines long, because processors fetch lines in pairs.
ROW_WORDS = 16
GROUP, FIRST_STEP, STEP_COUNT, THREADS, STOPPING = range(5)
FINISHED = ROW_WORDS
FIRST_THREAD = 2 * ROW_WORDS
# SHARE holds the pieces that are left to a thread: the first in its low half, and the end in its high half.
SHARE, ASLEEP, WAKING_END, SLEEPING_END, SCRATCH = range(5)

# With fewer cycles than this, threads cost more than they save.
LEAST_SHARED_WORK = 24_000

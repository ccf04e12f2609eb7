"""The rows of `speed.py`, one a module. `my_row.py` is run as `speed.py my-row`, in a process of its own.

    '''One line for --help, then the method.'''

    import some_peer  # if it is not installed, the row is skipped

    from comparison import Agreement, Result, Timing, on_cores, timed

    def measure(quick):
        with on_cores(1):
            ours, our_answer = timed("paceline", lambda: ...)
            theirs, their_answer = timed("Some Peer", lambda: ...)
        error = abs(our_answer - their_answer).max()
        yield Result("The work", ours, [theirs], 2, Agreement("largest difference", error, 1e-9))

What several rows share, and each peer's version of a problem, goes in `benchmarks/contenders/`.
"""

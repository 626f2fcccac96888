import signal

# A shell's background job ignores Ctrl-C, and the tests that wait for one would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

"""The command line. Commands import their job only when they run, which keeps --help quick."""

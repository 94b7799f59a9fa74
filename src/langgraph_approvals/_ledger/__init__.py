"""Where the events of a call are kept."""

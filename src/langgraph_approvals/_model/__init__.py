"""Models and the state machine. Nothing here does I/O or reads a clock."""

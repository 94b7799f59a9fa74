"""The gate. `flow.py` follows one call from top to bottom."""

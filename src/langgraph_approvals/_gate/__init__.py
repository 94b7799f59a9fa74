"""The gate. `passage.py` follows one call from top to bottom."""

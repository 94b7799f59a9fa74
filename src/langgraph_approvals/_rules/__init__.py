"""Where checkpointers look for the public classes. See `_model/stored_names.py`."""

"""Python runs this in each process that a test starts."""

import gc

# At the default, a quarter of the time that importing LangChain takes goes to garbage collection.
gc.set_threshold(100_000)

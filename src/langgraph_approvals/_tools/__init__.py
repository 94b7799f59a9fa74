"""Making a gated copy of any tool, and reading its arguments as the tool does."""

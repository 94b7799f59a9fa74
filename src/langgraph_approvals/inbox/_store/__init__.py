"""The inbox's database: its tables, the one way to append, and the queries."""

from . import reviewer_tables as reviewer_tables  # so that `metadata` knows every table

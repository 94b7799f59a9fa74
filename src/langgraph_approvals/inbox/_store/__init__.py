"""The inbox's database: its tables, the one way to append, and the queries."""

"""What producers send: the schema, its limits, and readers for records and files."""

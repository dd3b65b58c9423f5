"""The DuckDB file: connections, migrations, rows, export and import."""

"""A project's SQLite database: schema, migrations, queries and the columnar result index."""

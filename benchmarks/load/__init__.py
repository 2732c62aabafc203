"""The load test: two servers on one PostgreSQL."""

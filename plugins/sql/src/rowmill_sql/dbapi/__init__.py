"""Base classes for small dialects: standard SQL over a DB-API (PEP 249) connection."""

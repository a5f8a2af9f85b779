"""Describes data sets: one profile in SQL, and the statistics, schemas, pages and plots made from it."""

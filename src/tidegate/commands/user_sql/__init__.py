"""Checks the SQL that users write, with the parser and binder that will run it."""

"""Step files: from a document to a plan."""

"""What the commands with several inputs share."""

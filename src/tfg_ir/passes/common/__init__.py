"""What the named passes in `library` share."""

"""What the analyses found, for the terminal, as JSON and as HTML."""

"""What each older format stored, in today's names and meanings."""
